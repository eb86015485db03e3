// Package keep encodes Go values as JSON without losing what a newer program
// stored beside them.
//
// What a type knows of a stored value is whatever survives decoding and encoding
// it again, so this works through custom marshalers too. The rest is restored
// in the edited value. Types serve only to tell a zeroed field from a removed one.
package keep

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Decode reads one valid JSON value. A number bound for an interface becomes a json.Number.
func Decode[T any](text []byte) (T, error) {
	var value T
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(&value)
	return value, err
}

// unescaper undoes the escaping for HTML, which a MarshalJSON that calls
// json.Marshal applies whatever our encoder is told.
var unescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&", `\u2028`, "\u2028", `\u2029`, "\u2029")

// Encode is json.Marshal without the escapes that make one byte six.
func Encode[T any](value *T) ([]byte, error) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := buffer.Bytes()[:buffer.Len()-1] // less the newline
	if bytes.Contains(text, []byte(`\u`)) {
		return []byte(unescaper.Replace(string(text))), nil
	}
	return text, nil
}

// reread returns text as a T sees it.
func reread[T any](text []byte) ([]byte, error) {
	value, err := Decode[T](text)
	if err != nil {
		return nil, err
	}
	return Encode(&value)
}
