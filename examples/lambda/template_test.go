package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gopkg.in/yaml.v2"

	"github.com/versa-store/versa"
	"github.com/versa-store/versa/driver"
)

// properties holds what the test reads of any resource.
type properties struct {
	Billing    string              `yaml:"BillingMode"`
	Attributes []map[string]string `yaml:"AttributeDefinitions"`
	Keys       []map[string]string `yaml:"KeySchema"`
	TTL        map[string]string   `yaml:"TimeToLiveSpecification"`
	Env        struct {
		Variables map[string]string `yaml:"Variables"`
	} `yaml:"Environment"`
	Events map[string]resource `yaml:"Events"`
	Report []string            `yaml:"FunctionResponseTypes"`

	Policies []struct {
		Document policy `yaml:"PolicyDocument"`
	} `yaml:"Policies"`
}

type policy struct {
	Statements []struct {
		Actions []string `yaml:"Action"`
	} `yaml:"Statement"`
}

// tableActions returns what a policy allows on DynamoDB, sorted.
func (p policy) tableActions() (actions []string) {
	for _, statement := range p.Statements {
		for _, action := range statement.Actions {
			if name, ok := strings.CutPrefix(action, "dynamodb:"); ok {
				actions = append(actions, name)
			}
		}
	}
	return slices.Sorted(slices.Values(actions))
}

type resource struct {
	Properties properties `yaml:"Properties"`
}

func TestTheTemplateAgreesWithTheBackend(t *testing.T) {
	var template struct {
		Resources map[string]resource `yaml:"Resources"`
	}
	text, err := os.ReadFile("template.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &template)
	}
	if err != nil {
		t.Fatal(err)
	}
	function, table := template.Resources["Function"].Properties, template.Resources["Table"].Properties
	if !slices.Contains(function.Events["Payments"].Properties.Report, "ReportBatchItemFailures") {
		t.Error("Lambda would ignore the failures that the function reports")
	}

	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	url := strings.NewReplacer("${Table}", "records", "${AWS::Region}", "us-east-1").Replace(function.Env.Variables["VERSA_URL"])
	repo, err := versa.Open(t.Context(), url) // sends nothing
	if err != nil {
		t.Fatal(err)
	}
	defer repo.Close()
	commands, permissions := versa.Driver(repo).(driver.Admin).Definition()
	for _, flag := range []string{
		"--billing-mode " + table.Billing,
		"--attribute-definitions " + shorthand("AttributeName", "AttributeType", table.Attributes...),
		"--key-schema " + shorthand("AttributeName", "KeyType", table.Keys...),
		"--time-to-live-specification " + shorthand("Enabled", "AttributeName", table.TTL),
	} {
		if !slices.Contains(strings.Split(strings.NewReplacer(" \\", "", "\n  ", "\n").Replace(commands), "\n"), flag) {
			t.Errorf("the template says %q, but the backend:\n%s", flag, commands)
		}
	}
	checkRole(t, template.Resources["Role"].Properties.Policies[0].Document, permissions)
}

// checkRole compares the role with the backend's policy, which is in JSON and so in YAML too.
func checkRole(t *testing.T, role policy, permissions string) {
	var everyday policy
	if err := yaml.Unmarshal([]byte(permissions), &everyday); err != nil {
		t.Fatal(err)
	}
	unneeded := []string{"Query", "Scan", "DescribeTable", "DescribeTimeToLive"} // the function neither lists nor creates
	want := slices.DeleteFunc(everyday.tableActions(), func(action string) bool { return slices.Contains(unneeded, action) })
	if got := role.tableActions(); !slices.Equal(got, want) {
		t.Errorf("the role allows %v, but reads and writes need %v", got, want)
	}
}

// shorthand writes objects of two members as the AWS CLI takes them.
func shorthand(first, second string, objects ...map[string]string) string {
	var words []string
	for _, o := range objects {
		words = append(words, fmt.Sprintf("%s=%s,%s=%s", first, o[first], second, o[second]))
	}
	return strings.Join(words, " ")
}
