package postgres

import (
	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/sqlscan"
)

// joinOwner joins to the entry r its record o, unless that is larger than maxBytes. See [sqlscan.SetOwner].
func joinOwner(namespace, maxBytes string) string {
	return ` LEFT JOIN LATERAL (SELECT ` + stateColumns + ` FROM {table} WHERE namespace = ` + namespace + `
		AND partition = split_part(r.value, '"', 2) AND kind = 0 AND id = split_part(r.value, '"', 4)
		AND coalesce(octet_length(value), 0) <= ` + maxBytes + ` OFFSET 0) o ON true`
}

// These select the columns of [readOneSQL], [readManySQL] and [scanSQL], and then the owner's [stateColumns].
var (
	readEntrySQL   = "SELECT r.*, o.* FROM (" + readOneSQL + ") r" + joinOwner("$1::text", "$5::bigint")
	readEntriesSQL = "SELECT " + inputColumns + ", o.* FROM " + eachKey + " CROSS JOIN " + rowOfInput + joinOwner("i.namespace", "$5::bigint")
)

func scanEntriesSQL(direction string) string {
	return "SELECT r.*, o.* FROM (" + scanSQL(withinPartition, isLive, "id", direction) + ") r" +
		joinOwner("$1::text", "$7::bigint") + " ORDER BY r.id " + direction
}

// ownerFields is the number of [stateColumns].
const ownerFields = 7

// decodeEntry decodes [readColumns] and an owner.
func decodeEntry(fields [][]byte, namespace string) driver.Row {
	own := len(fields) - ownerFields
	row := decodeRow(fields[:own])
	sqlscan.SetOwner(&row, namespace, decodeRow(fields[own:]))
	return row
}
