package dynamo

import (
	"context"
	"net/http"
	"reflect"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/versa-store/versa/driver"
	"github.com/versa-store/versa/internal/httppool"
)

// An operation is a method of the SDK's client.
type operation[In, Out any] func(context.Context, *In, ...func(*dynamodb.Options)) (*Out, error)

// withCost asks the service for the capacity that a request consumed.
const withCost = types.ReturnConsumedCapacityTotal

// send makes one request, once. It reports the cost, or marks the error with a retry class.
func send[In, Out any](ctx context.Context, op operation[In, Out], in *In) (*Out, error) {
	var x exchange
	out, err := op(ctx, in, x.attach)
	if err != nil {
		return nil, x.classify(ctx, err)
	}
	reportCost(ctx, out)
	return out, nil
}

// reportCost finds the cost by its field's name, since the SDK's outputs have no method for it.
func reportCost(ctx context.Context, out any) {
	field := reflect.ValueOf(out).Elem().FieldByName("ConsumedCapacity")
	if !field.IsValid() || field.IsNil() {
		return
	}
	switch consumed := field.Interface().(type) {
	case *types.ConsumedCapacity:
		driver.ReportCost(ctx, aws.ToFloat64(consumed.CapacityUnits))
	case []types.ConsumedCapacity:
		for _, table := range consumed {
			driver.ReportCost(ctx, aws.ToFloat64(table.CapacityUnits))
		}
	}
}

// An exchange watches one request on its way through the SDK, whose errors do
// not tell how far it got.
type exchange struct {
	client   dynamodb.HTTPClient
	provider aws.CredentialsProvider
	region   string

	credentialsErr error
	renewable      bool // the credentials used have an expiry, so their provider can give new ones
	sent           bool // some of the request may have left
	status         int  // of the reply; zero if there was none
}

func (x *exchange) attach(o *dynamodb.Options) {
	x.client, x.provider, x.region = o.HTTPClient, o.Credentials, o.Region
	o.Retryer, o.HTTPClient = aws.NopRetryer{}, x
	if o.Credentials != nil {
		o.Credentials = x
	}
}

func (x *exchange) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := x.provider.Retrieve(ctx)
	x.credentialsErr, x.renewable = err, credentials.CanExpire
	return credentials, err
}

func (x *exchange) Do(req *http.Request) (*http.Response, error) {
	resp, err := httppool.Send(x.client, req)
	x.sent = x.sent || !httppool.NothingSent(err)
	if err == nil {
		x.status = resp.StatusCode
	}
	return resp, err
}
