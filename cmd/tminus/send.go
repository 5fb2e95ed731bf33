package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/apache/rocketmq-client-go/v2"
	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/producer"
	"github.com/spf13/cobra"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/flagvalue"
	"github.com/tminus-mq/tminus/internal/policy"
)

const maxBody = 4 << 20

type sendFlags struct {
	clientFlags
	delay      time.Duration
	at         time.Time
	level      int
	timer      string
	cancel     bool
	tag        string
	keys       []string
	properties []string

	message *primitive.Message // set by read
}

func sendCommand() *cobra.Command {
	var f sendFlags

	cmd := &cobra.Command{
		Use:   "send --topic TOPIC [--delay 90s | --at TIME | --level N] [--timer NAME [--cancel]] [BODY]",
		Short: "Send one message",
		Long:  "Send one message. Without BODY, or with -, the body is all of standard input. A cancel needs none.",
		Example: `  tminus send --topic orders --delay 30m --key order-17 'cancel if unpaid'
  tminus send --topic coupons --at '2027-03-01 12:30:00' < coupon.json
  tminus send --topic orders --timer order-17 --cancel`,
		PreRunE: f.read,
		RunE:    work(f.send),
	}
	fs := cmd.Flags()
	f.add(fs)
	fs.Var(flagvalue.Duration(&f.delay), "delay", "deliver it after this long, like 90s, 30m or 7d")
	fs.Var(flagvalue.New(&f.at, func(s string) (time.Time, error) { return parseWhen(s, time.Now()) },
		flagvalue.Unshown), "at",
		"deliver it at this `time`: RFC 3339, \"2027-03-01 12:30:00\" in local time, or epoch milliseconds")
	fs.Var(flagvalue.Count(&f.level), "level", "deliver it after this DELAY level")
	fs.Var(flagvalue.New(&f.timer, policy.ReadTimerName, flagvalue.Text), "timer",
		"set the timer with this `name`, and replace the one that the topic has under it")
	fs.BoolVar(&f.cancel, "cancel", false, "cancel the timer that --timer names")
	fs.StringVar(&f.tag, "tag", "", "the `tag`, which consumers filter on")
	fs.StringArrayVar(&f.keys, "key", nil, "a `key` to look it up by; may be repeated")
	fs.StringArrayVar(&f.properties, "property", nil, "a user property, as `name=value`; may be repeated")
	fs.StringVar(&f.group, "group", "tminus-send", "the producer `group`")
	f.access.addUnverified(fs)
	return cmd
}

func (f *sendFlags) read(cmd *cobra.Command, args []string) error {
	if err := f.validate(); err != nil {
		return err
	}
	ways := changed(cmd.Flags(), "delay", "at", "level")
	if len(ways) > 1 {
		return fmt.Errorf("%s each say when to deliver; give one", strings.Join(ways, " and "))
	}
	if f.cancel && (f.timer == "" || len(ways) > 0) {
		return errors.New("--cancel needs --timer with the name, and takes no time")
	}
	if f.cancel && len(args) == 0 {
		args = []string{"cancel"} // clients and brokers refuse an empty body
	}
	properties, err := f.userProperties()
	if err != nil {
		return err
	}
	if ask, _ := policy.ReadAsk(properties); ask.Property != "" && len(ways) > 0 {
		return fmt.Errorf("%s and --property %s each say when to deliver; give one", ways[0], ask.Property)
	}
	body, err := readBody(cmd.InOrStdin(), args)
	if err != nil {
		return err
	}
	f.message = primitive.NewMessage(f.endpoint.Qualified(f.topic), body)
	for _, p := range properties {
		f.message.WithProperty(p.Name, p.Value)
	}
	return nil
}

func (f *sendFlags) userProperties() (codec.Pairs, error) {
	properties := codec.Pairs{
		{Name: codec.PropertyTags, Value: f.tag}, {Name: codec.PropertyKeys, Value: strings.Join(f.keys, " ")},
	}
	if f.timer != "" {
		properties.Set(policy.PropertyTimer, f.timer)
	}
	if f.cancel {
		properties.Set(policy.PropertyCancel, "true")
	}
	for _, key := range f.keys {
		if strings.ContainsFunc(key, unicode.IsSpace) {
			return nil, fmt.Errorf(
				"--key %.60q has a space, which separates keys in RocketMQ; repeat --key for several", key)
		}
	}
	for _, item := range f.properties {
		name, value, _ := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		if name == "" || value == "" {
			return nil, fmt.Errorf("--property %.60q is not name=value; RocketMQ keeps no property without both", item)
		}
		properties = append(properties, codec.Pair{Name: name, Value: value})
	}
	for _, p := range properties {
		if text := p.Name + "=" + p.Value; strings.ContainsAny(text, "\x01\x02") || !utf8.ValidString(text) {
			return nil, fmt.Errorf(
				"%.60q is not UTF-8 text without the bytes 1 and 2, which a property must be; "+
					"put such data in the body", text)
		}
	}
	return properties, nil
}

func readBody(stdin io.Reader, args []string) (body []byte, err error) {
	switch {
	case len(args) > 1:
		return nil, fmt.Errorf(
			"there are %d arguments, and the body is one; put quotes round a body or a time that has spaces", len(args))
	case len(args) == 1 && args[0] != "-":
		body = []byte(args[0])
	case len(args) == 0 && isTerminal(stdin):
		return nil, errors.New("give the body as an argument, or on standard input")
	default:
		if body, err = io.ReadAll(io.LimitReader(stdin, maxBody+1)); err != nil {
			return nil, fmt.Errorf("read the body: %w", err)
		}
	}
	if len(body) == 0 {
		return nil, errors.New("the body is empty; give it as an argument, or on standard input")
	} else if len(body) > maxBody {
		return nil, errors.New(
			"the body is larger than RocketMQ's limit of 4 MiB; send a reference to the data instead")
	}
	return body, nil
}

type sent struct {
	ID     string     `json:"id"`
	Topic  string     `json:"topic"`
	Broker string     `json:"broker"`
	Queue  int        `json:"queue"`
	Due    *time.Time `json:"due,omitempty"`
	Level  int        `json:"level,omitempty"`
	Timer  string     `json:"timer,omitempty"`
	Cancel bool       `json:"cancel,omitempty"`
	HeldID string     `json:"held_id,omitempty"` // TMINUS_ID, if tminus holds it
}

func (f *sendFlags) send(cmd invocation) error {
	m := f.message
	resolver, err := f.resolver(cmd.Context())
	if err != nil {
		return err
	}
	// The library has an option for the namespace, but that would leave the group out.
	p, err := rocketmq.NewProducer(producer.WithNsResolver(resolver),
		producer.WithGroupName(f.endpoint.Qualified(f.group)),
		producer.WithCredentials(f.credentials()), producer.WithTls(f.access.useTLS),
		producer.WithInstanceName("tminus-send-"+rand.Text()), producer.WithSendMsgTimeout(10*time.Second),
		producer.WithRetry(0),
		producer.WithQueueSelector(producer.NewRandomQueueSelector())) // in turn would be the same queue in every run
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return err
	}
	defer func() { _ = p.Shutdown() }()

	out := sent{Topic: m.Topic, Level: f.level, Timer: f.timer, Cancel: f.cancel}
	if f.delay > 0 {
		f.at = time.Now().Add(f.delay)
	}
	if !f.at.IsZero() {
		out.Due = new(time.UnixMilli(delay.DueAt(f.at)))
		m.WithProperty(compat.PropertyStartDeliverTime, strconv.FormatInt(out.Due.UnixMilli(), 10))
	} else if f.level > 0 {
		m.WithDelayTimeLevel(f.level)
	}
	result, err := p.SendSync(cmd.Context(), m)
	if err != nil {
		return fmt.Errorf("not sent: %w", f.explain(cmd.Context(), err, m.Topic))
	}
	out.ID = result.MsgID
	out.Broker = result.MessageQueue.BrokerName
	out.Queue = result.MessageQueue.QueueId
	if id, err := codec.ParseOffsetID(result.OffsetMsgID); err == nil && delay.ID(id.Offset).Valid() {
		out.HeldID = result.OffsetMsgID
	} else if f.timer != "" {
		return errors.New("the broker took this as an ordinary message, and no timer was set or cancelled; " +
			"send it through a tminus that has named timers")
	} else if out.Due != nil && time.Until(*out.Due) > 0 {
		cmd.PrintErrln("note: the broker took this message itself. Unless that was through tminus in level or timer " +
			"mode, open-source RocketMQ delivers it at once.")
	}
	if f.asJSON {
		return printJSON(cmd.stdout, out)
	}
	return cmd.print(out.describe())
}

func (s sent) describe() string {
	if s.Cancel {
		return fmt.Sprintf("cancelled timer %s of topic %s, if it was waiting", printable(s.Timer), s.Topic)
	}
	line := "sent " + s.ID + " to " + s.Topic
	if s.Timer != "" {
		line += " as timer " + printable(s.Timer)
	}
	if s.Level > 0 {
		return line + ", at level " + strconv.Itoa(s.Level)
	} else if s.Due != nil {
		return fmt.Sprintf("%s, due %s (in %s)", line, s.Due.Format(exactLayout),
			delay.FormatDuration(max(time.Until(*s.Due), 0).Round(100*time.Millisecond)))
	}
	return line
}
