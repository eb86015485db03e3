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
	format, ok := numberOf[int](it[attrFormat])
	row := driver.Row{Format: format, Version: textOf(it[attrVersion]), Irregular: it[attrIrregular] != nil}
	switch {
	case len(it) == 0 || row.Format > driver.Format: // the core refuses a later format, and says what to do
		return row, nil
	case !ok || row.Format < 1:
		return row, foreignItem(attrFormat)
	case row.Version == "":
		return row, foreignItem(attrVersion)
	}
	for name, value := range it {
		switch name {
		case attrValue:
			row.Value = []byte(textOf(value))
			ok = len(row.Value) > 0
		case attrUpdatedAt:
			row.UpdatedAt, ok = numberOf[driver.Micros](value)
		case attrExpiresAt:
			row.ExpiresAt, ok = numberOf[driver.Micros](value)
		case attrPurgeAt:
			row.PurgeAt, ok = numberOf[driver.Micros](value)
		case attrOrigin:
			row.Trail.Origin, ok = idsOf(value)
		case attrOldTrail:
			row.Trail.Old, ok = idListOf(value)
		case attrTrail:
			row.Trail.Current, ok = idListOf(value)
		}
		if !ok {
			return row, foreignItem(name)
		}
	}
	return row, nil
}

func numberOf[N ~int | ~int64](value types.AttributeValue) (N, bool) {
	digits, ok := value.(*types.AttributeValueMemberN)
	if !ok {
		return 0, false
	}
	n, err := strconv.ParseInt(digits.Value, 10, 64)
	return N(n), err == nil
}

func idsOf(value types.AttributeValue) ([]byte, bool) {
	ids, ok := value.(*types.AttributeValueMemberB)
	if !ok {
		return nil, false
	}
	return ids.Value, len(ids.Value)%driver.WriteIDSize == 0
}

func idListOf(value types.AttributeValue) (all []byte, ok bool) {
	list, ok := value.(*types.AttributeValueMemberL)
	for i := 0; ok && i < len(list.Value); i++ {
		var ids []byte
		ids, ok = idsOf(list.Value[i])
		all = append(all, ids...)
	}
	return all, ok
}
