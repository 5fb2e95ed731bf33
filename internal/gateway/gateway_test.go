package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/auth"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/gateway"
	"github.com/tminus-mq/tminus/internal/history"
	"github.com/tminus-mq/tminus/internal/hold"
	"github.com/tminus-mq/tminus/internal/policy"
)

// spread sends a message twelve times, and returns how many each queue got.
func (f *fixture) spread(m codec.Send) map[string]int {
	f.Helper()
	g := gateway.New(f.cfg)
	counts := map[string]int{}
	for range 12 {
		sent, err := g.Send(f.Context(), gateway.Origin{}, m)
		f.must(err)
		counts[fmt.Sprint(sent.Broker, sent.Queue)]++
	}
	return counts
}

func TestTheChoiceOfAQueue(t *testing.T) {
	f := newFixture(t)
	keyed := message("orders", codec.Pair{Name: "__SHARDINGKEY", Value: "order-1"})
	home := f.spread(keyed)
	equal(f, "queues for one sharding key", len(home), 1)
	equal(f, "in turn", fmt.Sprint(f.spread(message("orders"))), "map[a0:3 a1:3 b0:3 b1:3]")

	f.trouble["a"] = errors.New("down")
	equal(f, "with a broker down", fmt.Sprint(f.spread(message("orders"))), "map[b0:6 b1:6]")
	named := message("orders")
	named.Broker = "a"
	named.Queue = 1
	equal(f, "the client's own choice", fmt.Sprint(f.spread(named)), "map[a1:12]")
	equal(f, "a sharding key, with a down", fmt.Sprint(f.spread(keyed)), fmt.Sprint(home))
	f.trouble = map[string]error{"b": errors.New("down")}
	equal(f, "a sharding key, with b down", fmt.Sprint(f.spread(keyed)), fmt.Sprint(home))
}

func TestTopicsThatAlternateEachUseAllTheirQueues(t *testing.T) {
	f := newFixture(t)
	f.routes["coupons"] = f.routes["orders"]
	g := gateway.New(f.cfg)
	used := map[string]bool{}
	for range 4 {
		for _, topic := range []string{"orders", "coupons"} {
			sent, err := g.Send(t.Context(), gateway.Origin{}, message(topic))
			f.must(err)
			used[fmt.Sprint(topic, sent.Broker, sent.Queue)] = true
		}
	}
	equal(f, "queues used", len(used), 8)
}

func TestWhatFitsInNoFrameNeverReachesTheBroker(t *testing.T) {
	f := newFixture(t)
	largeBody := message("orders")
	largeBody.Body = make([]byte, codec.MaxFrameSize)
	largeProperty := message("orders", codec.Pair{Name: "a", Value: strings.Repeat("x", codec.MaxPropertiesSize)})
	for _, m := range []codec.Send{largeBody, largeProperty} {
		_, err := gateway.New(f.cfg).Send(t.Context(), gateway.Origin{}, m)
		equal(f, "the code", gateway.AsError(err).Code, codec.MessageIllegal)
	}
	equal(f, "relayed", len(f.relayed), 0)
}

func TestANewTopicGoesToTheBrokersThatCreateTopics(t *testing.T) {
	f := newFixture(t)
	_, err := gateway.New(f.cfg).Send(t.Context(), gateway.Origin{}, message("new"))
	equal(f, "where none does", gateway.AsError(err).Code, codec.TopicNotExist)

	f.routes[compat.TemplateTopic] = []codec.Queues{writable("b", 8)}
	equal(f, "where one does", fmt.Sprint(f.spread(message("new"))), "map[b0:3 b1:3 b2:3 b3:3]")
	equal(f, "the template", f.lastRelayed().Template, compat.TemplateTopic)
}

func TestRightsAreCheckedOnTheBrokersNamesBeforeAnythingIsStored(t *testing.T) {
	f := newFixture(t)
	accounts, err := auth.Parse(
		[]byte("accounts: [{accessKey: shop-key, secretKey: shop-secret, topicPerms: [orders=PUB]}]"))
	f.must(err)
	f.cfg.Accounts = func() *auth.Accounts { return accounts }
	f.cfg.Namespace, err = compat.ParseNamespace("strip")
	f.must(err)
	g := gateway.New(f.cfg)
	shop := compat.Credentials{AccessKey: "shop-key", Secret: compat.NewSecret("shop-secret")}

	for topic, signer := range map[string]compat.Credentials{
		"MQ_INST_1_a%coupons": shop,
		"MQ_INST_1_a%orders":  {AccessKey: shop.AccessKey, Secret: compat.NewSecret("wrong-secret")},
		"orders":              {},
	} {
		if _, err := g.Send(t.Context(), signedBy(signer), message(topic, delayed)); err == nil {
			t.Errorf("%q may send to %s", signer.AccessKey, topic)
		}
	}
	equal(f, "denied", g.Counters.Denied.Load(), 3)
	equal(f, "passed on", len(f.accepted)+len(f.relayed), 0)

	_, err = g.Send(t.Context(), signedBy(shop), message("MQ_INST_1_a%orders"))
	f.must(err)
	equal(f, "the topic at the broker", f.lastRelayed().Topic, "orders")
	equal(f, "the signature holds", shop.Verify(f.relayed[0]), true)
}

func TestADelayIsHeldOrEditedForTheBroker(t *testing.T) {
	f := newFixture(t)
	f.trouble = map[string]error{"a": errors.New("down"), "b": errors.New("down")}
	g := gateway.New(f.cfg)
	sent, err := g.Send(t.Context(), gateway.Origin{}, message("orders", delayed))
	f.must(err)
	equal(f, "the receipt", fmt.Sprint(sent.ID, " ", sent.QueueOffset), "held -1")
	equal(f, "the holder knows of the outage", f.accepted[0].BrokerDown, true)
	equal(f, "relayed", len(f.relayed), 0)

	f.decision = hold.Decision{Action: policy.Edit, Properties: codec.Pairs{{Name: delayed.Name, Value: "5"}}}
	sent, err = g.Send(t.Context(), gateway.Origin{}, message("orders", delayed))
	f.must(err)
	equal(f, "the broker's offset", sent.QueueOffset, 7)
	equal(f, "the level at the broker", f.lastRelayed().Properties.Get(delayed.Name), "5")
}

func TestAFailedSendSaysWhatIsKnown(t *testing.T) {
	for _, c := range []struct {
		reply *codec.Command
		err   error
		code  codec.Code
		text  string
	}{
		{
			reply: codec.NewRequest(0).Reply(codec.MessageIllegal, "too large"), code: codec.MessageIllegal,
			text: "too large",
		},
		{err: client.ErrNotSent, code: codec.ServiceNotAvailable, text: "cannot reach broker"},
		{err: context.DeadlineExceeded, code: codec.ServiceNotAvailable, text: "may have stored"},
	} {
		f := newFixture(t)
		f.call = func() (*codec.Command, error) { return c.reply, c.err }
		_, err := gateway.New(f.cfg).Send(t.Context(), gateway.Origin{}, message("orders"))
		if got := gateway.AsError(err); got.Code != c.code || !strings.Contains(got.Remark, c.text) {
			t.Errorf("got %+v, want code %d and %q", got, c.code, c.text)
		}
	}
}

func TestAWrappedErrorKeepsItsCodeAndItsText(t *testing.T) {
	f := newFixture(t)
	for cause, code := range map[error]codec.Code{
		delay.ErrTooLate: codec.IllegalOperation,
		delay.ErrFull:    codec.ServiceNotAvailable,
		policy.Illegal(policy.ReasonSize, "too large"): codec.MessageIllegal,
	} {
		got := gateway.AsError(fmt.Errorf("recall: %w", cause))
		equal(f, "the code", got.Code, code)
		equal(f, "the text", got.Remark, "recall: "+cause.Error())
	}
}

func TestClientsAreListedOldestFirstUntilTheyLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		g := gateway.New(f.cfg)
		var connections []*gateway.Connection
		for _, broker := range []string{"c", "b", "a"} {
			connections = append(connections, g.Connect(netip.AddrPort{}, history.Remoting, broker))
			<-f.cfg.Clock.After(time.Second)
		}
		g.Disconnect(connections[1])
		connections[2].Update(func(c *gateway.Client) { c.ClientID = "known" })
		var got []string
		for _, c := range g.Clients() {
			got = append(got, c.Broker+":"+c.ClientID)
		}
		equal(f, "the clients", fmt.Sprint(got), "[c: a:known]")
	})
}
