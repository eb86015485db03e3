package versahttp

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/versa-store/versa"
)

// Handler serves the record that keyOf names: GET and HEAD read it, PUT stores a
// JSON body of up to versa.MaxValueBytes, and DELETE removes it. Writes must pass
// [Check], and honour Idempotency-Key. It authorizes nothing, so put it behind
// your own middleware. The cause of a 5xx goes to slog.Default, without the key.
func Handler(repo versa.Repository, keyOf func(*http.Request) versa.Key) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve, ok := methods[r.Method]
		if !ok {
			w.Header().Set("Allow", "GET, HEAD, PUT, DELETE")
			writeProblem(w, http.StatusMethodNotAllowed, "")
			return
		}
		if err := serve(w, r, repo, keyOf(r)); err != nil {
			logServerFault(r, err)
			WriteError(w, r, err)
		}
	})
}

var methods = map[string]func(http.ResponseWriter, *http.Request, versa.Repository, versa.Key) error{
	http.MethodGet: serveGet, http.MethodHead: serveGet, http.MethodPut: servePut, http.MethodDelete: serveDelete,
}

func serveGet(w http.ResponseWriter, r *http.Request, repo versa.Repository, key versa.Key) error {
	rec, err := repo.Get(r.Context(), key)
	if err != nil {
		return err
	}
	w.Header().Set("Cache-Control", "no-cache") // a cache must ask each time, with If-None-Match
	if !NotModified(w, r, rec.Version) {
		writeBody(w, http.StatusOK, "application/json", rec.Value)
	}
	return nil
}

func servePut(w http.ResponseWriter, r *http.Request, repo versa.Repository, key versa.Key) error {
	body, err := readJSON(w, r)
	if err != nil {
		return err
	}
	rec, err := repo.Update(r.Context(), key, func(current versa.Record) ([]byte, error) {
		return body, Check(r, current.Version)
	}, WriteOptions(r)...)
	if err != nil {
		return err
	}
	if rec.Value == nil {
		return versa.ErrKeyReused // by a DELETE, which to the repository is an Update too
	}
	status := http.StatusOK
	if _, replaces := field(r, "If-Match"); !replaces {
		status = http.StatusCreated
	}
	SetETag(w, rec.Version)
	writeBody(w, status, "application/json", rec.Value)
	return nil
}

func serveDelete(w http.ResponseWriter, r *http.Request, repo versa.Repository, key versa.Key) error {
	rec, err := repo.Update(r.Context(), key, func(current versa.Record) ([]byte, error) {
		if err := Check(r, current.Version); err != nil {
			return nil, err
		}
		return nil, versa.DeleteRecord
	}, WriteOptions(r)...)
	if err != nil {
		return err
	}
	if rec.Value != nil {
		return versa.ErrKeyReused // by a PUT
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func readJSON(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, versa.MaxValueBytes))
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, &refusal{fmt.Sprintf("the body is over the limit of %d bytes", tooLarge.Limit), versa.ErrTooLarge}
	}
	if err != nil {
		return nil, badRequest("the body could not be read to its end")
	}
	if err := json.Unmarshal(body, new(json.RawMessage)); err != nil {
		return nil, badRequest("the body is not JSON: " + err.Error())
	}
	return body, nil
}

// writeBody states the length, by which a client knows a reply that was cut short.
func writeBody(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}

func logServerFault(r *http.Request, err error) {
	status := Status(r, err)
	if status < http.StatusInternalServerError || r.Context().Err() != nil {
		return
	}
	slog.ErrorContext(r.Context(), "versahttp: the request failed", "method", r.Method, "status", status, "error", versa.Redact(err))
}
