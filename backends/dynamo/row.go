package dynamo

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/versa-store/versa/driver"
)

// The attributes of an item. One that would be zero or empty is left out.
const (
	attrPK        = "pk"
	attrSK        = "sk"
	attrFormat    = "format"
	attrVersion   = "version"
	attrValue     = "value"
	attrIrregular = "irregular"
	attrUpdatedAt = "updated_at"
	attrExpiresAt = "expires_at"
	attrPurgeAt   = "purge_at"
	attrOrigin    = "origin"
	attrOldTrail  = "old_trail"
	attrTrail     = "trail"
	// attrTTL has a name that no other program's item will have, since the service deletes by it.
	attrTTL = "versa_ttl"
)

type item = map[string]types.AttributeValue

// namespacePrefix begins the partition keys of one namespace and of no other.
func namespacePrefix(namespace string) string { return url.PathEscape(namespace) + "/" }

func partitionKey(namespace, partition string) string { return namespacePrefix(namespace) + partition }

// sortKey orders as the ID does, within a kind.
func sortKey(kind driver.Kind, id string) string { return strconv.Itoa(int(kind)) + "/" + id }

// afterKind is the least sort key above all those of a kind.
func afterKind(kind driver.Kind) string { return strconv.Itoa(int(kind)) + "0" }

// An address is the primary key of an item, which need not be one of ours.
type address struct{ PK, SK string }

func addressOf(key driver.Key) address {
	return address{partitionKey(key.Namespace, key.Partition), sortKey(key.Kind, key.ID)}
}

func addressIn(it item) address { return address{textOf(it[attrPK]), textOf(it[attrSK])} }

func (a address) item() item { return item{attrPK: text(a.PK), attrSK: text(a.SK)} }

// key returns the key whose address is a, if there is one.
func (a address) key() (driver.Key, bool) {
	escaped, partition, _ := strings.Cut(a.PK, "/")
	digits, id, _ := strings.Cut(a.SK, "/")
	// A part that does not parse gives a key with another address.
	namespace, _ := url.PathUnescape(escaped)
	kind, _ := strconv.ParseUint(digits, 10, 8)
	key := driver.Key{Namespace: namespace, Partition: partition, Kind: driver.Kind(kind), ID: id}
	return key, partition != "" && id != "" && addressOf(key) == a
}

// An attribute with a nil value is absent.
type attribute struct {
	name  string
	value types.AttributeValue
}

// contentOf returns the attributes that every write sets or removes: all but the key and the trail.
func contentOf(row *driver.Row) []attribute {
	const microsPerSecond = 1_000_000
	return []attribute{
		{attrFormat, number(row.Format)},
		{attrVersion, text(row.Version)},
		{attrValue, onlyIf(row.Value != nil, text(string(row.Value)))},
		{attrIrregular, onlyIf(row.Irregular, &types.AttributeValueMemberBOOL{Value: true})},
		{attrUpdatedAt, number(row.UpdatedAt)},
		{attrExpiresAt, onlyIf(row.ExpiresAt != 0, number(row.ExpiresAt))},
		{attrPurgeAt, onlyIf(row.PurgeAt != 0, number(row.PurgeAt))},
		{attrTTL, onlyIf(row.PurgeAt != 0, number((row.PurgeAt+microsPerSecond-1)/microsPerSecond))},
	}
}

func listsOf(trail driver.Trail) []attribute {
	return []attribute{
		{attrOldTrail, onlyIf(len(trail.Old) > 0, idList(trail.Old))},
		{attrTrail, onlyIf(len(trail.Current) > 0, idList(trail.Current))},
	}
}

func itemOf(row *driver.Row) item {
	it := addressOf(row.Key).item()
	for _, a := range append(contentOf(row), listsOf(row.Trail)...) {
		if a.value != nil {
			it[a.name] = a.value
		}
	}
	if len(row.Trail.Origin) > 0 {
		it[attrOrigin] = &types.AttributeValueMemberB{Value: row.Trail.Origin}
	}
	return it
}

func onlyIf(present bool, value types.AttributeValue) types.AttributeValue {
	if !present {
		return nil
	}
	return value
}

func text(s string) types.AttributeValue { return &types.AttributeValueMemberS{Value: s} }

func number[N ~int | ~int64](n N) types.AttributeValue {
	return &types.AttributeValueMemberN{Value: strconv.FormatInt(int64(n), 10)}
}

// idList holds write ids in a list of binaries, which an update can append to without reading it.
func idList(ids []byte) types.AttributeValue {
	list := []types.AttributeValue{}
	if len(ids) > 0 {
		list = append(list, &types.AttributeValueMemberB{Value: ids})
	}
	return &types.AttributeValueMemberL{Value: list}
}

func textOf(value types.AttributeValue) string {
	if s, ok := value.(*types.AttributeValueMemberS); ok {
		return s.Value
	}
	return ""
}

var errForeignItem = errors.New("the table holds an item that Versa did not write")

// foreignItem names the attribute that shows an item not to be Versa's.
func foreignItem(attribute string) error {
	return permanent(fmt.Errorf("%w: its attribute %s is missing or malformed; %s", errForeignItem, attribute, ownTable))
}

// rowOf returns the row in an item, without its key. An empty item is no row.
func rowOf(it item) (driver.Row, error) {
	if len(it) == 0 {
		return driver.Row{}, nil
	}
	d := decoder{item: it}
	row := driver.Row{Format: int(d.number(attrFormat)), Version: textOf(it[attrVersion])}
	if row.Format > driver.Format {
		return row, nil // the core says what to do
	}
	d.check(attrFormat, row.Format > 0)
	d.check(attrVersion, row.Version != "")
	row.Value, row.Irregular = d.text(attrValue), it[attrIrregular] != nil
	row.UpdatedAt, row.ExpiresAt, row.PurgeAt = d.micros(attrUpdatedAt), d.micros(attrExpiresAt), d.micros(attrPurgeAt)
	row.Trail = driver.Trail{Origin: d.ids(attrOrigin, it[attrOrigin]), Old: d.idList(attrOldTrail), Current: d.idList(attrTrail)}
	return row, d.err
}

// A decoder reads attributes that may be absent, and keeps the first fault in one that is not.
type decoder struct {
	item item
	err  error
}

func (d *decoder) check(name string, ok bool) {
	if !ok && d.err == nil {
		d.err = foreignItem(name)
	}
}

func (d *decoder) text(name string) []byte {
	if d.item[name] == nil {
		return nil
	}
	s := textOf(d.item[name])
	d.check(name, s != "")
	return []byte(s)
}

func (d *decoder) number(name string) int64 {
	value, ok := d.item[name].(*types.AttributeValueMemberN)
	if !ok {
		d.check(name, d.item[name] == nil)
		return 0
	}
	n, err := strconv.ParseInt(value.Value, 10, 64)
	d.check(name, err == nil)
	return n
}

func (d *decoder) micros(name string) driver.Micros { return driver.Micros(d.number(name)) }

func (d *decoder) ids(name string, value types.AttributeValue) []byte {
	b, ok := value.(*types.AttributeValueMemberB)
	if !ok {
		d.check(name, value == nil)
		return nil
	}
	d.check(name, len(b.Value)%driver.WriteIDSize == 0)
	return b.Value
}

func (d *decoder) idList(name string) (ids []byte) {
	list, ok := d.item[name].(*types.AttributeValueMemberL)
	if !ok {
		d.check(name, d.item[name] == nil)
		return nil
	}
	for _, value := range list.Value {
		ids = append(ids, d.ids(name, value)...)
	}
	return ids
}
