package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/consumer"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/wire"
)

// commitWait lets the library record the last message's offset, which it does after
// the listener returns and tells nobody of.
const commitWait = 100 * time.Millisecond

type consumeFlags struct {
	clientFlags
	tags      string
	count     int
	timeout   time.Duration
	fromStart bool
}

func consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume --topic TOPIC",
		Short: "Print messages as they arrive, each with its lateness",
		Long: `Print messages as they arrive, each with its lateness, until interrupted.

It is an ordinary consumer. Its group remembers where it stopped, and two of one group
share the messages. A new group starts at the end, or at the start of a young topic.`,
		Example: "  tminus consume --topic orders\n  tminus consume --topic orders --count 1 --timeout 10s --json",
		Args:    cobra.NoArgs,
		PreRunE: f.check,
		RunE:    work(f.consume),
	}
	fs := cmd.Flags()
	f.add(fs)
	fs.StringVar(&f.group, "group", "", "the consumer `group` (default: one for each topic and tag)")
	fs.StringVar(&f.tags, "tag", "", "only messages with this `tag`; put || between several")
	fs.BoolVar(&f.fromStart, "from-start", false,
		"start at the oldest message, in a new group unless --group names one")
	fs.Var(flagvalue.Count(&f.count), "count", "stop after this many messages")
	fs.Var(flagvalue.Duration(&f.timeout), "timeout",
		"stop after this long; that fails if --count has not been reached")
	f.access.addUnverified(fs)
	return cmd
}

// defaultGroup differs by tag, since a group uses up the messages that it filters out too.
func (f *consumeFlags) defaultGroup() string {
	room := max(90-len(f.endpoint.Namespace), 0) // with %RETRY% and the namespace in front it must fit in 127 bytes
	group := "tminus-consume-" + f.topic[:min(len(f.topic), room)]
	if f.fromStart {
		return group + "-" + rand.Text()[:8]
	} else if f.tags != "" {
		return fmt.Sprintf("%s-%08x", group, crc32.ChecksumIEEE([]byte(f.tags)))
	}
	return group
}

func (f *consumeFlags) check(*cobra.Command, []string) error {
	if f.tags != "" && strings.Trim(f.tags, "| ") == "" {
		return fmt.Errorf("--tag %q names no tag; write it like 'paid || shipped', or leave it out for all", f.tags)
	}
	return f.validate()
}

func (f *consumeFlags) consume(cmd invocation) error {
	ctx := cmd.Context()
	resolver, err := f.resolver(ctx)
	if err != nil {
		return err
	}
	from := consumer.ConsumeFromLastOffset
	if f.fromStart {
		from = consumer.ConsumeFromFirstOffset
	}
	topic := f.endpoint.Qualified(f.topic)
	group := f.endpoint.Qualified(cmp.Or(f.group, f.defaultGroup()))
	if remark, refused := f.refusal(ctx, topic, group); refused {
		return fmt.Errorf("the broker will not let group %s consume %s: %.500s", group, topic, remark)
	}
	c, err := rocketmq.NewPushConsumer(consumer.WithNsResolver(resolver), consumer.WithGroupName(group),
		consumer.WithCredentials(f.credentials()), consumer.WithTls(f.access.useTLS),
		consumer.WithInstance("tminus-consume-"+rand.Text()), consumer.WithConsumeFromWhere(from),
		consumer.WithConsumeGoroutineNums(1))
	if err != nil {
		return err
	}
	p := &printer{out: cmd.stdout, asJSON: f.asJSON, limit: f.count, done: make(chan error, 1)}
	err = c.Subscribe(topic, consumer.MessageSelector{Type: consumer.TAG, Expression: f.tags}, p.listen)
	if err == nil {
		err = c.Start()
	}
	if err != nil {
		return f.explain(cmd.Context(), err, topic)
	}
	if isTerminal(cmd.stderr) {
		cmd.PrintErrf("waiting for messages on %s, as group %s; --from-start shows earlier ones, and Ctrl-C stops\n",
			topic, printable(group))
	}

	var expired <-chan time.Time
	if f.timeout > 0 {
		expired = time.After(f.timeout)
	}
	select {
	case err = <-p.done:
	case <-ctx.Done():
	case <-expired:
		if got := p.stop(); got < f.count {
			err = fmt.Errorf("%d of %d messages arrived within %s", got, f.count, f.timeout)
		}
	}
	p.stop()
	time.Sleep(commitWait)
	return cmp.Or(err, c.Shutdown())
}

// refusal asks one of the topic's brokers for the group's offset, since the library would
// take a refusal in silence and wait for ever. Any other trouble is left to the library.
func (f *consumeFlags) refusal(ctx context.Context, topic, group string) (remark string, refused bool) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	own := client.New(f.endpoint, client.Options{})
	defer own.Close()
	route, err := own.Brokers(ctx, wire.AboutTopic(codec.GetRoute, topic))
	if err != nil || len(route.Brokers) == 0 {
		return "", false
	}
	_, _, err = own.Committed(ctx, group, wire.Queue{Topic: topic, Broker: route.Brokers[0].Name})
	if refusal, ok := errors.AsType[*client.Refusal](err); ok {
		return refusal.Reply.Remark, compat.IsACLRefusal(refusal.Reply)
	}
	return "", false
}

// printer is the consumer's listener.
type printer struct {
	out    io.Writer
	asJSON bool
	limit  int // 0 is none
	done   chan error

	mu      sync.Mutex
	printed int
	stopped bool
}

func (p *printer) stop() (printed int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	return p.printed
}

// listen gets one message at a time.
func (p *printer) listen(_ context.Context, messages ...*primitive.MessageExt) (consumer.ConsumeResult, error) {
	if !p.print(newArrival(messages[0], time.Now())) {
		// Either answer would use the message up: success commits it, and failure sends it
		// back. Left unanswered as the process ends, it is there for the next run.
		select {}
	}
	return consumer.ConsumeSuccess, nil
}

func (p *printer) print(a arrival) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return false
	}
	var err error
	if p.asJSON {
		err = printJSON(p.out, a)
	} else {
		_, err = fmt.Fprintln(p.out, a.describe())
	}
	p.printed++
	if err != nil || p.printed == p.limit {
		p.stopped = true
		p.done <- err
	}
	return err == nil
}
