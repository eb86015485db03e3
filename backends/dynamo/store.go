package dynamo

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/httppool"
	"github.com/versa-store/versa/retry"
)

const (
	maxBatchKeys = 100 // the service's limit
	// lanes is small so that 64 callers fill batches of more than ten keys.
	lanes          = 3
	attemptTimeout = 10 * time.Second // a hundred of the largest values are 35 MB
	// replicaCooldown is how long eventual reads keep to the home region after the replica has failed.
	replicaCooldown  = 30 * time.Second
	maxRequestTokens = 1024
)

type store struct {
	table   string
	home    *dynamodb.Client // takes every write and consistent read
	replica *dynamodb.Client // may be nil
	pool    *httppool.Pool   // nil over a caller's own client

	replicaFailed atomic.Pointer[time.Time]
	requestTokens *lru.Cache[transactionID, string] // of the transactions that may be resent
	tokenCipher   tokenCipher
}

var _ interface {
	driver.Store
	driver.EventualReader
	driver.Pooler
	driver.Admin
	driver.Doctor
} = (*store)(nil)

func newStore(client *dynamodb.Client, config Config, pool *httppool.Pool) *store {
	requestTokens, _ := lru.New[transactionID, string](maxRequestTokens) // it fails only for a size below one
	return &store{
		table: config.Table, home: client, replica: config.ReadClient, pool: pool,
		requestTokens: requestTokens, tokenCipher: newTokenCipher(),
	}
}

func (s *store) Limits() driver.Limits {
	return driver.Limits{
		System: "aws.dynamodb", Table: s.table,
		ReadKeys: maxBatchKeys, Lanes: lanes, Borrowed: s.pool == nil, Metered: true, SpansPartitions: true,
		// The attempts span more than five seconds, after which a resend makes
		// the service finish a transaction that it left in progress.
		Retry: retry.Policy{
			MaxAttempts:    20,
			MaxElapsed:     25 * time.Second,
			BaseDelay:      25 * time.Millisecond,
			MaxDelay:       750 * time.Millisecond,
			AttemptTimeout: attemptTimeout,
		},
	}
}

// PoolStats is empty over a caller's own client.
func (s *store) PoolStats() driver.PoolStats {
	if s.pool == nil {
		return driver.PoolStats{}
	}
	return s.pool.PoolStats()
}

func (s *store) Close() error {
	if s.pool != nil {
		s.pool.Close()
	}
	return nil
}

// readClient returns the client that is to serve a read.
func (s *store) readClient(eventual bool) *dynamodb.Client {
	failed := s.replicaFailed.Load()
	if !eventual || s.replica == nil || (failed != nil && time.Since(*failed) < replicaCooldown) {
		return s.home
	}
	return s.replica
}

// noteFailure starts the replica's cooldown after a transient failure, so that the retry goes to the home region.
func (s *store) noteFailure(client *dynamodb.Client, err error) {
	if err != nil && client == s.replica && retry.ClassOf(err) != retry.Permanent && !errors.Is(err, context.Canceled) {
		s.replicaFailed.Store(new(time.Now()))
	}
}
