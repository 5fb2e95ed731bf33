package tminustest_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/tminustest"
)

// newProducer stands for the application's own set-up. rocketmq-client-go shares one
// client among all that have the same instance name, so each server needs its own.
func newProducer(nameServer string) rocketmq.Producer {
	p, err := rocketmq.NewProducer(
		producer.WithNsResolver(primitive.NewPassthroughResolver([]string{nameServer})),
		producer.WithInstanceName("producer-"+nameServer))
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	return p
}

// An order's 30-minute time-out runs without the wait. In a test, tminustest.Start(t)
// replaces New and Close.
func Example() {
	server, err := tminustest.New()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	p := newProducer(server.Addr())

	timeout := primitive.NewMessage("orders", []byte("cancel order 17 if unpaid"))
	timeout.WithProperty("__STARTDELIVERTIME", strconv.FormatInt(time.Now().Add(30*time.Minute).UnixMilli(), 10))
	if _, err := p.SendSync(context.Background(), timeout); err != nil {
		fmt.Println(err)
	}

	server.Advance(29 * time.Minute)
	fmt.Println(len(server.Held("orders")), "held,", len(server.Delivered("orders")), "delivered")
	server.Advance(time.Minute)
	fmt.Printf("%s\n", server.Delivered("orders")[0].Body)

	_ = p.Shutdown()
	// Output:
	// 1 held, 0 delivered
	// cancel order 17 if unpaid
}

// The first send meets an outage, and the client's retry gets through.
func ExampleServer_Intercept() {
	server, err := tminustest.New()
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	p := newProducer(server.Addr())

	var attempts atomic.Int32
	remove := server.Intercept(func(r tminustest.Request) tminustest.Fault {
		if r.Code.IsSend() && r.Topic == "payments" {
			if attempts.Add(1) == 1 {
				return tminustest.Fail(codec.ServiceNotAvailable, "try again")
			}
		}
		return tminustest.Fault{}
	})
	_, err = p.SendSync(context.Background(), primitive.NewMessage("payments", []byte("paid")))
	remove()
	fmt.Println(err, attempts.Load(), len(server.Delivered("payments")))

	_ = p.Shutdown()
	// Output: <nil> 2 1
}
