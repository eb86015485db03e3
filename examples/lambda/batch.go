package main

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/versa-store/versa"
)

// timeToReply is kept back from Lambda's deadline. Without a reply the whole batch would come again.
const timeToReply = time.Second

var errHeldBack = errors.New("an earlier message of its group failed")

// handle names the messages that SQS must deliver again. One that can never
// succeed is named each time, until SQS moves it to the dead-letter queue.
func (l ledger) handle(ctx context.Context, batch events.SQSEvent) (events.SQSEventResponse, error) {
	deadline, _ := ctx.Deadline() // Lambda always sets one
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(-timeToReply))
	defer cancel()

	failures := []events.SQSBatchItemFailure{}
	blocked := map[string]bool{}
	for _, message := range batch.Records {
		group, err := orderedGroup(message), errHeldBack
		if !blocked[group] {
			err = l.receive(ctx, message)
		}
		if err != nil {
			slog.Error("the message is left on the queue", "messageId", message.MessageId, "cause", versa.Redact(err))
			failures = append(failures, events.SQSBatchItemFailure{ItemIdentifier: message.MessageId})
			blocked[group] = true
		}
	}
	return events.SQSEventResponse{BatchItemFailures: failures}, nil
}

// orderedGroup names the messages that may not overtake each other. On a
// standard queue each stands alone, even if it has a group ID.
func orderedGroup(message events.SQSMessage) string {
	if strings.HasSuffix(message.EventSourceARN, ".fifo") {
		return message.Attributes["MessageGroupId"]
	}
	return message.MessageId
}

func (l ledger) receive(ctx context.Context, message events.SQSMessage) error {
	payment, err := parsePayment(message.Body)
	if err != nil {
		return err
	}
	return l.pay(ctx, payment)
}
