package dynamo

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/versa-store/versa/driver"
)

func rowWith(version string, value []byte, at int64, id uint8) driver.Row {
	ids := func(n uint8) []byte {
		return append([]byte(nil), bytes.Repeat([]byte{id, n}, int(n%4)*driver.WriteIDSize/2)...)
	}
	return driver.Row{
		Format: driver.Format, Version: "v" + version, Value: append([]byte(nil), value...), Irregular: id%2 == 1,
		UpdatedAt: driver.Micros(at), ExpiresAt: driver.Micros(at >> 1), PurgeAt: driver.Micros(at >> 2),
		Trail: driver.Trail{Origin: ids(1), Old: ids(id), Current: ids(id >> 2)},
	}
}

func FuzzAnItemGivesBackItsRow(f *testing.F) {
	f.Add("1", []byte(`{"a":1}`), int64(1<<50), uint8(7))
	f.Add("", []byte(nil), int64(0), uint8(0))
	f.Fuzz(func(t *testing.T, version string, value []byte, at int64, id uint8) {
		want := rowWith(version, value, at, id)
		if got, err := rowOf(itemOf(&want)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%+v came back as %+v, %v", want, got, err)
		}
	})
}

func FuzzAnEditedItemIsRefusedOrSound(f *testing.F) {
	for i, seed := range []string{"", "0", "2", "-1", "1.5", "1e400", "short", "12345678", "1", "9223372036854775808", "{}", "x", "true"} {
		f.Add(uint8(i), seed)
	}
	f.Fuzz(func(t *testing.T, attribute uint8, content string) {
		for _, value := range []types.AttributeValue{
			nil, text(content), idList([]byte(content)), &types.AttributeValueMemberL{Value: []types.AttributeValue{text(content)}},
			&types.AttributeValueMemberN{Value: content}, &types.AttributeValueMemberB{Value: []byte(content)},
			&types.AttributeValueMemberBOOL{}, &types.AttributeValueMemberNULL{Value: true},
		} {
			it := itemOf(new(rowWith("1", []byte(`1`), 1<<50, 7)))
			name := slices.Sorted(maps.Keys(it))[int(attribute)%len(it)]
			it[name] = value
			row, err := rowOf(it)
			switch trail := row.Trail; {
			case err != nil:
				if !errors.Is(err, errForeignItem) || !strings.Contains(err.Error(), name) {
					t.Errorf("%s = %+v: got %v", name, value, err)
				}
			case row.Format > driver.Format: // the core refuses it
			case !row.Exists(), row.Format < 1, (value != nil || name != attrValue) && len(row.Value) == 0,
				(len(trail.Origin)|len(trail.Old)|len(trail.Current))%driver.WriteIDSize != 0:
				t.Errorf("%s = %+v passed as %+v", name, value, row)
			}
		}
	})
}

func FuzzAForgedTokenStaysWithinItsRange(f *testing.F) {
	sealed := strings.Repeat("A", 60) + tokenSeparator
	for _, lastRow := range []string{"", "n\x00p\x00c", "m\x00p\x00c", "n\x00q\x00c", "n\x00p\x00z", "n\x00p\x00\xff", "\x00\x00"} {
		f.Add(lastRow)
		f.Add(sealed + lastRow)
	}
	s := newTokenCipher()
	f.Fuzz(func(t *testing.T, token string) {
		check := func(r driver.Range, start address, err error) {
			key, ours := start.key()
			if err != nil && !errors.Is(err, driver.ErrBadToken) || err == nil && start != (address{}) && (!ours || !r.Holds(key)) {
				t.Errorf("%+v starts after %+v, %v", r, start, err)
			}
		}
		r := driver.Range{Namespace: "n", Partition: "p", From: "b", To: "y", Token: token}
		start, err := queryStart(&r)
		check(r, addressIn(start), err)

		r.Partition, r.AllPartitions = "", true
		at, err := s.parseToken(&r)
		check(r, at.After, err)
	})
}

func FuzzOnlyItsOwnStoreOpensAPosition(f *testing.F) {
	f.Add("other/p", "0/id", 64, "id")
	f.Add("<\x00>", "é ", 0, "a b")
	f.Add("", "", 1, "")
	own, other := newTokenCipher(), newTokenCipher()
	f.Fuzz(func(t *testing.T, pk, sk string, examine int, id string) {
		if !utf8.ValidString(pk+"/"+sk+"/"+id) || strings.ContainsRune(id, 0) || len(id) > 320 {
			return
		}
		sealed, plain := position{After: address{pk, sk}, Examine: examine}, position{}
		if key := (driver.Key{Partition: "p", ID: id}); id != "" {
			rows := []driver.Row{{Key: key}}
			sealed, plain = sealed.past(rows), position{After: addressOf(key)}.past(rows)
		}
		r := driver.Range{AllPartitions: true, Token: own.token(sealed)}
		for s, want := range map[*tokenCipher]position{&own: sealed, &other: plain} {
			if got, err := s.parseToken(&r); got != want || err != nil {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		}
	})
}
