package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/versahttp"
)

// functions routes the host's requests. It posts a queue trigger to the name of
// the function's folder, and passes an HTTP trigger on as it came.
func (w warehouse) functions() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /move", w.move)
	mux.HandleFunc("GET /api/stock/{sku}", w.level)
	return mux
}

// An invocation is what the host posts for a queue trigger.
type invocation struct {
	Data struct {
		// Message is named in function.json. Its "binary" dataType has the host
		// send base64, where text would come quoted a second time.
		Message []byte `json:"message"`
	}
}

// A result answers an invocation.
type result struct {
	Logs []string `json:",omitempty"`
}

// move reports a failure by its status. Then the host delivers the message
// again, and after the last try moves it to the poison queue.
func (w warehouse) move(rw http.ResponseWriter, r *http.Request) {
	if err := w.receive(r); err != nil {
		cause := versa.Redact(err)
		log.Printf("move: %s", cause)
		reply(rw, http.StatusInternalServerError, result{Logs: []string{cause}})
		return
	}
	reply(rw, http.StatusOK, result{})
}

func (w warehouse) receive(r *http.Request) error {
	var in invocation
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		return fmt.Errorf("the invocation does not fit move/function.json: %w", err)
	}
	movement, err := parseMovement(in.Data.Message)
	if err != nil {
		return err
	}
	return w.apply(r.Context(), movement)
}

func (w warehouse) level(rw http.ResponseWriter, r *http.Request) {
	item, err := w.stock.Get(r.Context(), stockKey(r.PathValue("sku")))
	if versahttp.Status(r, err) >= http.StatusInternalServerError {
		log.Printf("stock: %v", versa.Redact(err))
	}
	if err != nil {
		versahttp.WriteError(rw, r, err)
	} else if !versahttp.NotModified(rw, r, item.Version) {
		reply(rw, http.StatusOK, item.Value)
	}
}

func reply[T result | Stock](rw http.ResponseWriter, status int, body T) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	_ = json.NewEncoder(rw).Encode(body) // fails only if the host has gone
}
