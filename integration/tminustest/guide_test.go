package tminustest_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/tminus-mq/tminus/integration/tminustest"
)

// What follows is the Go example of docs/guide.md. A test in cmd/tminus keeps the two the same.

func timeOut(order string, after time.Duration) *primitive.Message {
	m := primitive.NewMessage("order-timeouts", []byte(order)).WithTag("unpaid")
	m.WithProperty("TMINUS_TIMER", order)
	m.WithProperty("__STARTDELIVERTIME", fmt.Sprint(time.Now().Add(after).UnixMilli()))
	return m
}

func cancel(order string) *primitive.Message {
	m := primitive.NewMessage("order-timeouts", []byte("paid")).WithTag("cancel")
	m.WithProperty("TMINUS_TIMER", order)
	m.WithProperty("TMINUS_CANCEL", "true")
	return m
}

func TestOnlyTheUnpaidOrderTimesOut(t *testing.T) {
	server := tminustest.Start(t)
	p := newProducer(server.Addr()) // your rocketmq.Producer
	t.Cleanup(func() { _ = p.Shutdown() })
	for _, m := range []*primitive.Message{
		timeOut("order-17", 30*time.Minute),
		timeOut("order-17", 45*time.Minute),
		timeOut("order-18", 30*time.Minute),
		cancel("order-18"),
	} {
		if _, err := p.SendSync(t.Context(), m); err != nil {
			t.Fatal(err)
		}
	}

	server.Advance(45 * time.Minute)
	if got := server.Delivered("order-timeouts"); len(got) != 1 || string(got[0].Body) != "order-17" {
		t.Fatalf("delivered %v", got)
	}
}
