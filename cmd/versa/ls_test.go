package main

import "testing"

func TestLsNamesAnyMember(t *testing.T) {
	t.Setenv(urlVariable, newFile(t))
	const value = `{"id":"a","labels":{"example.com/tier":"gold","a=b":1,"x in \"y\" exists":2},"\"":3}`
	feed(t, value+`{"id":"b","labels":{"example.com/tier":null}}`, exitOK, "import", "-", "--partition", "p", "--id-field", "id")
	for _, filter := range []string{
		`.labels."example.com/tier" = gold`, `.labels."example.com/tier"="gold"`, `.labels."example.com/tier" != null`,
		`.labels."a=b"=1`, ` .labels."a=b" exists`, `."labels"."x in \"y\" exists" in [2]`, `" = 3`,
	} {
		call(t, exitOK, "ls", "--where", filter).prints("p\ta\t" + value + "\n")
	}
	call(t, exitUsage, "ls", "--where", `.labels."a = 1`).says("quotation mark")
}
