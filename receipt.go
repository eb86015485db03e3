package versa

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/versa-store/versa/driver"
)

// A receipt is the row that proves that a call with an idempotency key has
// succeeded. It is written in the same commit as the call's own rows.
type receipt struct {
	key  driver.Key
	call string     // a digest of the operation and its keys
	row  driver.Row // as last read; until then, no row
}

// A receiptBody is what a receipt keeps.
type receiptBody struct {
	outcome
	script script        // of a Transact
	now    driver.Micros // what its Tx.Now returned
}

// A storedReceipt is the first element of a receipt's value. The second, if
// there is one, is the value that an Update returned, as it was.
type storedReceipt struct {
	Call      string        `json:"call"`
	Versions  []Version     `json:"versions,omitempty"`
	Version   Version       `json:"version,omitempty"`
	UpdatedAt driver.Micros `json:"updatedAt,omitempty"`
	ExpiresAt driver.Micros `json:"expiresAt,omitempty"`
	Script    script        `json:"script,omitempty"`
	Now       driver.Micros `json:"now,omitempty"`
}

// expectReceipt makes the call idempotent, if there is an idempotency key. ops are what it is known to do.
func (c *call) expectReceipt(idempotencyKey string, ops []Op) {
	if idempotencyKey == "" {
		return
	}
	parts := []string{string(c.Op)}
	for i := range ops {
		parts = append(parts, ops[i].key.ID, string(ops[i].effect()))
	}
	key := driver.Key{Namespace: c.namespace, Partition: c.Key.Partition, Kind: driver.Receipt, ID: idempotencyKey}
	c.receipt = &receipt{key: key, call: digest(parts...), row: driver.Row{Key: key}}
}

// digest identifies a list of strings that hold no NUL.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func (r *receipt) isLive(now time.Time) bool { return r.row.Live(driver.MicrosOf(now)) }

// readReceipt reports whether the call, if it has an idempotency key, has succeeded before.
func (c *call) readReceipt() (bool, error) {
	if c.receipt == nil {
		return false, nil
	}
	rows, err := c.read([]driver.Key{c.receipt.key}, false)
	if err != nil {
		return false, err
	}
	c.receipt.row = rows[0]
	return c.receipt.isLive(c.now()), nil
}

// unlessRepeated returns err, unless its cause may be that a twin of this call
// has just succeeded. Then the next round finds the receipt.
func (c *call) unlessRepeated(err error) error {
	switch repeated, readErr := c.readReceipt(); {
	case readErr != nil:
		return readErr
	case repeated:
		return new(lostRace)
	}
	return err
}

func (c *call) receiptSwap(body receiptBody) (driver.Swap, error) {
	b, err := baseOf(&c.receipt.row)
	if err != nil {
		return driver.Swap{}, err
	}
	rec := body.Record
	text, err := json.Marshal([]storedReceipt{{
		Call: c.receipt.call, Versions: body.Versions, Script: body.script, Now: body.now,
		Version: rec.Version, UpdatedAt: driver.MicrosOf(rec.UpdatedAt), ExpiresAt: driver.MicrosOf(rec.ExpiresAt),
	}})
	if err != nil {
		return driver.Swap{}, failure(nil, err)
	}
	if c.Op == OpUpdate && rec.Value != nil {
		text = slices.Concat(text[:len(text)-1], []byte(","), rec.Value, []byte("]"))
	}
	now := c.now()
	// Nothing searches receipts, so no server need parse one.
	return c.swap(b, document{text, true}, driver.MicrosOf(now.Add(c.idempotencyTTL)), now), nil
}

// open returns what a live receipt keeps, if this call repeats the one that wrote it.
func (r *receipt) open() (receiptBody, error) {
	var stored storedReceipt
	if err := json.Unmarshal([]byte(gjson.GetBytes(r.row.Value, "0").Raw), &stored); err != nil {
		return receiptBody{}, failure(nil, fmt.Errorf("the idempotency key's receipt is damaged: %w", err))
	}
	if stored.Call != r.call {
		return receiptBody{}, failure(ErrKeyReused, nil)
	}
	rec := Record{Version: stored.Version, UpdatedAt: stored.UpdatedAt.Time(), ExpiresAt: stored.ExpiresAt.Time()}
	if value := gjson.GetBytes(r.row.Value, "1"); value.Exists() {
		rec.Value = []byte(value.Raw)
	}
	return receiptBody{outcome{stored.Versions, rec}, stored.Script, stored.Now}, nil
}

// replay returns the first call's result. A Record in it has no Key.
func (r *receipt) replay() (outcome, error) {
	body, err := r.open()
	return body.outcome, err
}
