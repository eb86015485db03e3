package postgres

import (
	"cmp"
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// A step is one run of a statement. What it reports holds only if its whole exchange succeeds.
type step struct {
	*statement
	args     [][]byte
	row      func(fields [][]byte) // if set, gets each row; it must copy what it keeps
	affected *int64                // if set, gets the number of rows written

	describes bool // this step prepares the statement
}

// preparedSet holds the prepared statements of one connection, by name. A nil set turns preparing off.
type preparedSet map[string]*pgconn.StatementDescription

var allBinary = []int16{1}

// exchange runs steps in one round trip, preparing their statements on the way.
// They share a transaction, and the first error skips the rest.
func exchange(ctx context.Context, conn *pgconn.PgConn, prepared preparedSet, steps []step) error {
	pipeline := conn.StartPipeline(ctx)
	for i := range steps {
		steps[i].queue(pipeline, prepared)
	}
	err := pipeline.Sync()
	for i := range steps {
		if err == nil {
			err = steps[i].receive(pipeline, prepared)
		}
		if name := steps[i].name; steps[i].describes && prepared[name] == nil {
			delete(prepared, name)
		}
	}
	// The commit comes last, and can still fail.
	var closeErr error
	commit := func() { closeErr = pipeline.Close() }
	if last := steps[len(steps)-1]; err != nil || !last.writes {
		commit()
	} else if warnsDuring(conn, commit) && closeErr == nil {
		return errNotReplicated
	}
	return cmp.Or(err, closeErr)
}

// queue sends the step. If it asks to prepare the statement, it stores a nil description
// until the answer comes, so that a later step of the same exchange does not ask again.
func (s *step) queue(pipeline *pgconn.Pipeline, prepared preparedSet) {
	switch description, known := prepared[s.name]; {
	case prepared == nil || s.name == "":
		pipeline.SendQueryParams(s.sql, s.args, nil, allBinary, allBinary)
	case description != nil:
		pipeline.SendQueryStatement(description, s.args, allBinary, allBinary)
	case !known:
		prepared[s.name], s.describes = nil, true
		pipeline.SendPrepare(s.name, s.sql, nil)
		fallthrough
	default:
		pipeline.SendQueryPrepared(s.name, s.args, allBinary, allBinary)
	}
}

func (s *step) receive(pipeline *pgconn.Pipeline, prepared preparedSet) error {
	if s.describes {
		description, err := nextResult[*pgconn.StatementDescription](pipeline)
		if err != nil {
			return err
		}
		description.Name, prepared[s.name] = s.name, description
	}
	rows, err := nextResult[*pgconn.ResultReader](pipeline)
	if err != nil {
		return err
	}
	for s.row != nil && rows.NextRow() {
		s.row(rows.Values())
	}
	tag, err := rows.Close()
	if s.affected != nil {
		*s.affected = tag.RowsAffected()
	}
	return err
}

func nextResult[T any](pipeline *pgconn.Pipeline) (T, error) {
	next, err := pipeline.GetResults()
	result, ok := next.(T)
	if err == nil && !ok {
		err = errors.New("the server's answer does not match the request")
	}
	return result, err
}
