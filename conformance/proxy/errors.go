package proxy

import (
	"time"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/retry"
)

// A ServerError is a failure in a service's own terms.
type ServerError struct {
	Name string
	// Class is what the service promises of a request that gets this reply.
	Class retry.Class
	// Kind is driver.ErrDenied or driver.ErrNoTable if the reply means that, and otherwise nil.
	Kind error
	// RetryAfter is the wait that the reply asks for. It is zero where the service has no way to ask.
	RetryAfter time.Duration

	code     string // SQLSTATE, DynamoDB exception or cancellation reason, or Cosmos substatus
	number   int    // MySQL error number or HTTP status
	fatal    bool   // the server closes the connection
	rollback bool   // MySQL rolls back the whole transaction
	shape    shape
	fits     func(Request) bool // nil: any read or write
}

// A shape is an HTTP failure that does not look like the usual ones.
type shape uint8

const (
	cancelledTransaction shape = iota + 1
	unprocessedKeys
	badChecksum
	failedBatch
)

// Fits reports whether the service could give this reply to r.
func (e ServerError) Fits(r Request) bool {
	if e.fits != nil {
		return e.fits(r)
	}
	return r.Is(Read | Step | Write)
}

func connecting(r Request) bool   { return r.Is(Connect) }
func reading(r Request) bool      { return r.Is(Read) }
func writing(r Request) bool      { return r.Is(Step | Write) }
func writingAlone(r Request) bool { return r.Is(Write) && !r.Transaction }
func transacting(r Request) bool  { return r.Is(Write) && r.Transaction }
func batchReading(r Request) bool { return r.Text == "BatchGetItem" }

const (
	notApplied = retry.NotApplied
	perhaps    = retry.PerhapsApplied
	permanent  = retry.Permanent

	usualRetryAfter = 5 * time.Millisecond
)

var postgresErrors = []ServerError{
	{Name: "deadlock", Class: notApplied, code: "40P01", fits: writing},
	{Name: "serialization failure", Class: notApplied, code: "40001"},
	{Name: "lock not available", Class: notApplied, code: "55P03", fits: writing},
	{Name: "read-only former primary", Class: notApplied, code: "25006", fits: writing},
	{Name: "prepared statement is gone", Class: notApplied, code: "26000"},
	{Name: "statement cancelled", Class: notApplied, code: "57014"},
	{Name: "too many connections", Class: notApplied, code: "53300", fatal: true, fits: connecting},
	{Name: "starting up", Class: notApplied, code: "57P03", fatal: true, fits: connecting},
	{Name: "completion unknown", Class: perhaps, code: "40003", fits: writing},
	{Name: "administrator's shutdown", Class: perhaps, code: "57P01", fatal: true},
	{Name: "crash shutdown", Class: perhaps, code: "57P02", fatal: true},
	{Name: "connection failure", Class: perhaps, code: "08006", fatal: true},
	{Name: "pooler lost its server", Class: perhaps, code: "08P01", fatal: true},
	{Name: "permission denied", Class: permanent, Kind: driver.ErrDenied, code: "42501"},
	{Name: "no such table", Class: permanent, Kind: driver.ErrNoTable, code: "42P01"},
	{Name: "limit exceeded", Class: permanent, code: "54000", fits: writing},
	{Name: "wrong password", Class: permanent, Kind: driver.ErrDenied, code: "28P01", fatal: true, fits: connecting},
	{Name: "no such database", Class: permanent, Kind: driver.ErrNoTable, code: "3D000", fatal: true, fits: connecting},
}

var mysqlErrors = []ServerError{
	{Name: "deadlock", Class: notApplied, number: 1213, code: "40001", rollback: true, fits: writing},
	{Name: "lock wait timeout", Class: notApplied, number: 1205, code: "HY000", fits: writing},
	{Name: "record changed since the snapshot", Class: notApplied, number: 1020, code: "HY000", rollback: true, fits: writing},
	{Name: "running with the --read-only option", Class: notApplied, number: 1290, code: "HY000", fits: writing},
	{Name: "read-only mode", Class: notApplied, number: 1836, code: "HY000", fits: writing},
	{Name: "read-only transaction", Class: notApplied, number: 1792, code: "25006", fits: writing},
	{Name: "too many connections", Class: notApplied, number: 1040, code: "08004", fatal: true, fits: connecting},
	{Name: "too many connections for the user", Class: notApplied, number: 1203, code: "42000", fatal: true, fits: connecting},
	{Name: "disconnected by the server because of inactivity", Class: notApplied, number: 4031, code: "HY000", fatal: true},
	{Name: "shutdown in progress", Class: perhaps, number: 1053, code: "08S01", fatal: true},
	{Name: "connection killed", Class: perhaps, number: 1927, code: "70100", fatal: true},
	{Name: "query interrupted", Class: perhaps, number: 1317, code: "70100"},
	{Name: "error during commit", Class: perhaps, number: 1180, code: "HY000", fits: writing},
	{Name: "permission denied", Class: permanent, Kind: driver.ErrDenied, number: 1142, code: "42000"},
	{Name: "no such table", Class: permanent, Kind: driver.ErrNoTable, number: 1146, code: "42S02"},
	{Name: "data too long", Class: permanent, number: 1406, code: "22001", fits: writing},
	{Name: "wrong password", Class: permanent, Kind: driver.ErrDenied, number: 1045, code: "28000", fatal: true, fits: connecting},
	{Name: "no such database", Class: permanent, Kind: driver.ErrNoTable, number: 1049, code: "42000", fatal: true, fits: connecting},
}

var dynamoErrors = []ServerError{
	{Name: "throughput exceeded", Class: notApplied, number: 400, code: "ProvisionedThroughputExceededException"},
	{Name: "throttled", Class: notApplied, number: 400, code: "ThrottlingException"},
	{Name: "request limit exceeded", Class: notApplied, number: 400, code: "RequestLimitExceeded"},
	{Name: "write met a transaction", Class: notApplied, number: 400, code: "TransactionConflictException", fits: writingAlone},
	{Name: "write met another region's", Class: notApplied, number: 400, code: "ReplicatedWriteConflictException", fits: writingAlone},
	{Name: "cancelled by a conflict", Class: notApplied, code: "TransactionConflict", shape: cancelledTransaction, fits: transacting},
	{Name: "cancelled for throughput", Class: notApplied, code: "ProvisionedThroughputExceeded", shape: cancelledTransaction, fits: transacting},
	{Name: "cancelled by throttling", Class: notApplied, code: "ThrottlingError", shape: cancelledTransaction, fits: transacting},
	{Name: "unprocessed keys", Class: notApplied, shape: unprocessedKeys, fits: batchReading},
	{Name: "internal error", Class: perhaps, number: 500, code: "InternalServerError"},
	{Name: "service unavailable", Class: perhaps, number: 503, code: "ServiceUnavailable"},
	{Name: "transaction in progress", Class: perhaps, number: 400, code: "TransactionInProgressException", fits: transacting},
	{Name: "checksum mismatch", Class: perhaps, shape: badChecksum},
	{Name: "validation failed", Class: permanent, number: 400, code: "ValidationException"},
	{Name: "no such table", Class: permanent, Kind: driver.ErrNoTable, number: 400, code: "ResourceNotFoundException"},
	{Name: "permission denied", Class: permanent, Kind: driver.ErrDenied, number: 400, code: "AccessDeniedException"},
	{Name: "unknown access key", Class: permanent, Kind: driver.ErrDenied, number: 400, code: "UnrecognizedClientException"},
	{Name: "cancelled as invalid", Class: permanent, code: "ValidationError", shape: cancelledTransaction, fits: transacting},
}

var cosmosErrors = []ServerError{
	{Name: "throttled", Class: notApplied, number: 429, code: "3200", RetryAfter: usualRetryAfter},
	{Name: "throttled within a batch", Class: notApplied, number: 429, RetryAfter: usualRetryAfter, shape: failedBatch, fits: transacting},
	{Name: "retry with", Class: notApplied, number: 449, fits: writing},
	{Name: "write region moved", Class: notApplied, number: 403, code: "3", fits: writing},
	{Name: "region removed", Class: notApplied, number: 403, code: "1008"},
	{Name: "replica behind the session", Class: notApplied, number: 404, code: "1002", fits: reading},
	{Name: "container not ready", Class: notApplied, number: 404, code: "1013"},
	{Name: "container made anew", Class: notApplied, number: 404, code: "1024"},
	{Name: "request timeout", Class: perhaps, number: 408},
	{Name: "partition splitting", Class: perhaps, number: 410, code: "1007"},
	{Name: "internal error", Class: perhaps, number: 500},
	{Name: "bad gateway", Class: perhaps, number: 502},
	{Name: "service unavailable", Class: perhaps, number: 503},
	{Name: "gateway timeout", Class: perhaps, number: 504},
	{Name: "bad request", Class: permanent, number: 400},
	{Name: "wrong key", Class: permanent, Kind: driver.ErrDenied, number: 401},
	{Name: "partition full", Class: permanent, number: 403, code: "1014", fits: writing},
	{Name: "no such container", Class: permanent, Kind: driver.ErrNoTable, number: 404, code: "1003"},
}

var storeErrors = []ServerError{
	{Name: "deadlock", Class: notApplied, fits: writing},
	{Name: "throttled", Class: notApplied, RetryAfter: usualRetryAfter},
	{Name: "internal error", Class: perhaps},
	{Name: "bad request", Class: permanent},
}
