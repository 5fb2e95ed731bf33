package tminustest_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
	"go.uber.org/goleak"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/tminustest"
	"github.com/tminus-mq/tminus/remoting"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	rlog.SetLogLevel("fatal")
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func dial(t *testing.T, s *tminustest.Server) *remoting.Client {
	conn, err := net.Dial("tcp", s.Addr())
	must(t, err)
	c := remoting.NewClient(conn, nil)
	t.Cleanup(c.Close)
	return c
}

func send(ctx context.Context, c *remoting.Client, topic, body string, properties ...codec.Pair) error {
	reply, err := c.Call(ctx,
		(&codec.Send{
			Group: "g", Topic: topic, Template: "TBW102", TemplateQueues: 4, Properties: properties, Body: []byte(body),
		}).Command())
	if err == nil && reply.Code != codec.Success {
		err = fmt.Errorf("code %d: %s", reply.Code, reply.Remark)
	}
	return err
}

func bodies(messages []tminustest.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return all
}

func TestCloseLeavesNothingBehind(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	// gnet keeps one pool of workers for the whole process.
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent(),
		goleak.IgnoreAnyFunction("github.com/panjf2000/ants/v2.(*goWorker).run.func1"))
	t.Run("server", func(t *testing.T) {
		s := tminustest.Start(t)
		must(t, send(t.Context(), dial(t, s), "orders", "plain"))
		must(t, send(t.Context(), dial(t, s), "orders", "held", codec.Int("DELAY", 18)))
	})
	if left, err := os.ReadDir(scratch); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestManyServersRunSideBySide(t *testing.T) {
	for n := range 16 {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			s, wait := tminustest.Start(t), time.Duration(n+2)*time.Hour
			must(t, send(t.Context(), dial(t, s), "orders", t.Name(), codec.Int("TIMER_DELAY_MS", wait.Milliseconds())))
			s.Advance(wait - time.Hour)
			held := s.Held("orders")
			if len(held) != 1 || held[0].DueIn > time.Hour+time.Millisecond || held[0].DueIn < time.Hour-patience ||
				len(s.Delivered("orders")) > 0 {
				t.Fatalf("held %+v", held)
			}
			s.Advance(held[0].DueIn)
			got := s.Delivered("orders")
			if !slices.Equal(bodies(got), []string{t.Name()}) || got[0].ID != held[0].ID || len(s.Held("orders")) > 0 {
				t.Fatalf("delivered %+v", got)
			}
		})
	}
}

func TestARealClientSeesWhatTheServerReports(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t, tminustest.WithLevels("1m 2m 1h 2h"))
	p := newProducer(s.Addr())
	defer func() { _ = p.Shutdown() }()
	large := strings.Repeat("compressed by the client ", 1000)
	sent, err := p.SendSync(t.Context(),
		primitive.NewMessage("orders", []byte(large)).WithTag("unpaid").WithKeys([]string{"a", "b"}).WithDelayTimeLevel(
			2))
	must(t, err)
	if m := s.Held("orders")[0]; m.ID != sent.MsgID || m.Tag != "unpaid" || !slices.Equal(m.Keys, []string{"a", "b"}) ||
		string(m.Body) != large {
		t.Fatalf("held %.300v", fmt.Sprintf("%+v", m))
	}

	sentBack, tries := make(chan struct{}, 10), make(chan int32, 10)
	s.Intercept(func(r tminustest.Request) tminustest.Fault {
		if r.Code == codec.SendMessageBack && r.Group == "billing" {
			sentBack <- struct{}{}
		}
		return tminustest.Fault{}
	})
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(primitive.NewPassthroughResolver([]string{s.Addr()})),
		consumer.WithGroupName("billing"), consumer.WithInstance("consumer-"+s.Addr()))
	must(t, err)
	must(t,
		c.Subscribe("orders", consumer.MessageSelector{},
			func(_ context.Context, m ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
				if tries <- m[0].ReconsumeTimes; m[0].ReconsumeTimes == 0 {
					return consumer.ConsumeRetryLater, nil
				}
				return consumer.ConsumeSuccess, nil
			}))
	must(t, c.Start())
	defer func() { _ = c.Shutdown() }()

	s.Advance(2 * time.Minute)
	deadline := time.After(patience)
	for want := int32(0); want < 2; {
		select {
		case got := <-tries:
			if want++; got != want-1 {
				t.Fatalf("try %d has been consumed %d times before", want, got)
			}
		case <-time.After(20 * time.Millisecond):
			if len(sentBack) > 0 {
				s.Advance(time.Hour) // the retry's level
			}
		case <-deadline:
			t.Fatalf("try %d did not come", want+1)
		}
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	s := tminustest.Start(t)
	c := dial(t, s)
	seen := make(chan string, 10)
	remove := s.Intercept(func(r tminustest.Request) tminustest.Fault {
		seen <- r.Topic
		return map[string]tminustest.Fault{
			"failed": tminustest.Fail(codec.MessageIllegal, "on purpose"), "dropped": tminustest.Drop(),
			"stalled": tminustest.Stall(50 * time.Millisecond), "stuck": tminustest.Stall(time.Hour),
		}[r.Topic]
	})
	if err := send(t.Context(), c, "failed", "x"); err == nil || err.Error() != "code 13: on purpose" {
		t.Errorf("the failed send: %v", err)
	}
	<-seen
	for _, topic := range []string{"dropped", "stuck"} {
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error, 1)
		go func() { result <- send(ctx, c, topic, "x") }()
		<-seen
		must(t, send(t.Context(), c, "spared", "x")) // it overtakes
		<-seen
		if cancel(); !errors.Is(<-result, context.Canceled) {
			t.Errorf("the %s send was answered", topic)
		}
	}
	start := time.Now()
	if must(t, send(t.Context(), c, "stalled", "x")); time.Since(start) < 50*time.Millisecond {
		t.Error("the stalled send was not held up")
	}
	remove()
	must(t, send(t.Context(), c, "failed", "after"))
	for topic, want := range map[string][]string{"failed": {"after"}, "dropped": nil, "stuck": nil, "stalled": {"x"}} {
		if got := bodies(s.Delivered(topic)); !slices.Equal(got, want) {
			t.Errorf("%s has %q, want %q", topic, got, want)
		}
	}
}

func TestAHookMayRemoveItself(t *testing.T) {
	t.Parallel()
	s, remove := tminustest.Start(t), make(chan func(), 1)
	remove <- s.Intercept(func(tminustest.Request) tminustest.Fault {
		(<-remove)()
		return tminustest.Fail(codec.MessageIllegal, "once")
	})
	c := dial(t, s)
	first, second := send(t.Context(), c, "orders", "x"), send(t.Context(), c, "orders", "x")
	if first == nil || second != nil {
		t.Errorf("the sends gave %v and %v", first, second)
	}
}

func TestASecondServerCarriesOn(t *testing.T) {
	t.Parallel()
	dir := tminustest.WithDataDir(t.TempDir())
	first := tminustest.Start(t, dir)
	must(t, send(t.Context(), dial(t, first), "orders", "x", codec.Int("DELAY", 18)))
	first.Advance(time.Hour)
	first.Close()
	second := tminustest.Start(t, dir)
	second.Advance(time.Hour + time.Millisecond)
	if got := bodies(second.Delivered("orders")); len(got) != 1 {
		t.Errorf("delivered %q", got)
	}
}

func TestWrongOptionsAreNamed(t *testing.T) {
	for want, option := range map[string]tminustest.Option{
		`"1x"`:           tminustest.WithLevels("1x"),
		"interval is 0s": tminustest.WithTransactionCheckInterval(0),
	} {
		if _, err := tminustest.New(option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
