#!/bin/sh
# Writes the fixtures in this folder with the code of the first release.
# Run it only to add to them. A test that fails on them has found a break.
set -eu
release=f136e06
here=$(cd "$(dirname "$0")" && pwd)
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT

git -C "$here/../../.." archive $release | tar -x -C "$source"
mkdir "$source/fixtures"
cd "$source/fixtures"
cp "$here/../history_test.go" "$here/write_test.go" .
go test -run TestWrite .
go run ../cmd/versa export sqlite:records.db >"$here/export.jsonl"
python3 -c 'import sqlite3; print(*sqlite3.connect("records.db").iterdump(), sep="\n")' >"$here/records.sql"
cp answers.json "$here"
