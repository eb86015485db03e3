package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/smithy-go"
)

const describeTimeout = 30 * time.Second

// accountOf asks which AWS account a table is in. Credentials do not say, and they change.
func accountOf(ctx context.Context, client *dynamodb.Client, table string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	out, err := client.DescribeTable(ctx, &dynamodb.DescribeTableInput{TableName: &table})
	cause := "no answer"
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		cause = refusal.ErrorCode() // its message may quote a session token
	}
	if err == nil && out.Table != nil {
		if name, err := arn.Parse(aws.ToString(out.Table.TableArn)); err == nil && name.AccountID != "" {
			return name.AccountID, nil
		}
		cause = "no ARN"
	}
	return "", fmt.Errorf("a copy must know the AWS account of the table %q, and dynamodb:DescribeTable gave %s; allow that action, or give --same-as the source's URL with account=NUMBER", table, cause)
}
