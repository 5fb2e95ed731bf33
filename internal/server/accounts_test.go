package server_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/delay"
)

const (
	shopAccount = "- {accessKey: shop, secretKey: shopSecret, defaultTopicPerm: PUB|SUB, defaultGroupPerm: " +
		"SUB, topicPerms: [private=DENY]}\n"
	rootAccount = "- {accessKey: root, secretKey: rootSecret, admin: true}\n"
)

func credentials(key string) compat.Credentials {
	return compat.Credentials{AccessKey: key, Secret: compat.NewSecret(key + "Secret")}
}

func as(key string, req *codec.Command) *codec.Command {
	credentials(key).Sign(req)
	return req
}

func (f *fixture) writeACL(text string) {
	if f.cfg.ACL == "" {
		f.cfg.ACL = filepath.Join(f.t.TempDir(), "plain_acl.yml")
	}
	must(f.t, os.WriteFile(f.cfg.ACL, []byte(text), 0o600))
}

// enforceACL makes the broker check signatures, and refuse the topic "upstream-private".
func (b *fakeBroker) enforceACL() {
	for _, code := range []codec.Code{codec.GetBrokerConfig, codec.SendMessageV2, codec.SendBatch} {
		serve := b.handlers[code]
		b.on(code, func(req *codec.Command) *codec.Command {
			if !credentials(req.Fields.Get("AccessKey")).Verify(req) || req.Fields.Get("b") == "upstream-private" {
				return req.Reply(codec.SystemError, "AclException")
			}
			return serve(req)
		})
	}
}

func (b *fakeBroker) signers() (keys []string) {
	for _, frame := range b.got(codec.SendMessageV2, codec.SendBatch) {
		if string(frame.Body()) != "probe" {
			keys = append(keys, string(frame.RawField("AccessKey")))
		}
	}
	return keys
}

func TestReleasesAreSignedByTheirOwnAccounts(t *testing.T) {
	f := prepare(t)
	f.broker.enforceACL()
	contains(t,
		f.start().dialBroker().expect(codec.MessageIllegal, as("shop", order("x", "DELAY", "2").Command())).Remark,
		"--acl")

	f.writeACL("accounts:\n" + shopAccount + rootAccount)
	c := f.start().dialBroker()
	for _, key := range []string{"shop", "shop", "shop", "root"} {
		c.expect(codec.Success, as(key, order(key, "DELAY", "2").Command()))
	}
	denied := order("x", "DELAY", "2")
	denied.Topic = "upstream-private" // tminus's file allows it, and the broker's does not
	contains(t, c.expect(codec.NoPermission, as("shop", denied.Command())).Remark, `refuses access key "shop"`)

	f.advance(2 * time.Minute)
	equal(t, "delivered", f.broker.bodies(), []string{"shop", "shop", "shop", "root"})
	equal(t, "signers", f.broker.signers(), []string{"shop", "shop", "root"}) // the second is a batch of two
	f.expectNoTraceOf("Secret")
}

func TestABatchDoesNotGetPastACL1(t *testing.T) {
	f := prepare(t)
	f.broker.enforceACL()
	f.writeACL("accounts:\n" + shopAccount)
	c := f.start().dialBroker()
	for range 3 {
		c.expect(codec.Success, as("shop", order("x", "DELAY", "2").Command()))
	}
	// The account loses PUB, which ACL 1.0 checks only for a single send.
	f.broker.on(codec.SendMessageV2, func(req *codec.Command) *codec.Command {
		return req.Reply(codec.SystemError, "AclException")
	})
	advanced := make(chan error, 1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, err := f.Advance(ctx, 2*time.Minute)
		advanced <- err
	}()
	eventually(t, "the release is refused", func() bool {
		return strings.Contains(f.log.String(), "a release was refused")
	})
	cancel()
	<-advanced
	equal(t, "batches", len(f.broker.got(codec.SendBatch)), 0)
}

func TestAWhitelistedClientIsSignedFor(t *testing.T) {
	f := prepare(t)
	f.broker.enforceACL()
	f.writeACL("globalWhiteRemoteAddresses: [127.0.0.1]\naccounts:\n" + shopAccount + rootAccount)
	c := f.start().dialBroker()
	c.expect(codec.Success, order("held", "DELAY", "2").Command())
	c.expect(codec.Success, order("plain").Command())
	f.advance(2 * time.Minute)
	equal(t, "signers", f.broker.signers(), []string{"root", "root"})
}

func TestARemovedAccountsMessagesAreParked(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount + rootAccount)
	c := f.start().dialBroker()
	for _, key := range []string{"shop", "root"} {
		c.expect(codec.Success, as(key, order(key, "DELAY", "3").Command()))
	}
	f.writeACL("accounts:\n" + rootAccount)
	eventually(t, "the file is reloaded", func() bool { return strings.Contains(f.log.String(), "reloaded") })
	contains(t, c.expect(codec.NoPermission, as("shop", order("x").Command())).Remark, `"shop" is unknown`)
	f.advance(2 * time.Hour)
	equal(t, "delivered", f.broker.bodies(), []string{"root"})
	left := f.held()
	equal(t, "parked", len(left) == 1 && left[0].State == delay.Parked, true)
	contains(t, left[0].Remark, `"shop"`, "--acl")
}

func TestTheBrokerReadsOnlyWhatWasChecked(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount)
	signature := as("shop", codec.NewRequest(codec.Heartbeat)).Fields.Get("Signature")
	header := fmt.Sprintf(
		`{"code":34,"Code":215,"extFields":{"AccessKey":"shop","Signature":%q},"ext_fields":{"topic":"orders"}}`,
		signature)
	_, err := f.start().dialRaw(f.brokerAddr()).Write(
		append(binary.BigEndian.AppendUint64(nil, uint64(4+len(header))<<32|uint64(len(header))), header...))
	must(t, err)
	eventually(t, "it arrives", func() bool { return len(f.broker.got(codec.Heartbeat)) == 1 })
	if got := string(f.broker.got(codec.Heartbeat)[0]); strings.Contains(got, "215") ||
		strings.Contains(got, "orders") {
		t.Errorf("the broker got %s", got)
	}
}

func TestALookUpByOffsetShowsOnlyPermittedTopics(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount)
	c := f.start().dialBroker()
	for topic, want := range map[string]codec.Code{"orders": codec.Success, "private": codec.NoPermission} {
		f.broker.answer(codec.ViewMessage, string((&codec.Record{Topic: topic}).Append(nil)))
		equal(t, "it has a body", len(c.expect(want, as("shop", codec.NewRequest(codec.ViewMessage))).Body) > 0,
			want == codec.Success)
	}
}

func TestARepeatedOpaqueGetsNothingPastTheCheck(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount)
	f.broker.answer(codec.ViewMessage, string((&codec.Record{Topic: "private"}).Append(nil)))
	conn := f.start().dialRaw(f.brokerAddr())
	_, err := conn.Write(as("shop",
		codec.NewRequest(codec.ViewMessage)).Append(as("shop", codec.NewRequest(codec.GetMaxOffset)).Encode()))
	must(t, err)
	if got, err := io.ReadAll(conn); err != nil || len(got) > 0 {
		t.Errorf("got %q, %v; want the connection closed", got, err)
	}
}

func TestALookUpCreatesOnlyWithPermission(t *testing.T) {
	f := prepare(t)
	f.writeACL("accounts:\n" + shopAccount)
	names := f.start().dial(f.Addr())
	fromAliONS := func(topic string) *codec.Command {
		req := routeRequest(topic)
		req.Version = 121
		return req
	}
	for _, req := range []*codec.Command{
		fromAliONS("new"), as("nobody", fromAliONS("new")), as("shop", fromAliONS("private")),
		as("shop", routeRequest("new")),
	} {
		names.expect(codec.TopicNotExist, req)
	}
	equal(t, "probes", len(f.broker.got(codec.SendMessageV2)), 0)
	names.call(as("shop", fromAliONS("new")))
	equal(t, "probes with permission", len(f.broker.got(codec.SendMessageV2)), 1)

	f.cfg.Upstream = nil // the embedded broker creates topics for every client
	names = f.start().dial(f.Addr())
	names.expect(codec.TopicNotExist, routeRequest("new"))
	names.expect(codec.Success, as("shop", routeRequest("new")))
	names.expect(codec.Success, routeRequest("new"))
}

func TestRenamedRequestsAreSignedAgain(t *testing.T) {
	f := prepare(t)
	f.broker.enforceACL()
	f.writeACL("accounts:\n" + shopAccount)
	f.cfg.Namespace, _ = compat.ParseNamespace("strip")
	c := f.start().dialBroker()
	to := func(topic string, properties ...string) *codec.Command {
		send := order("x", properties...)
		send.Topic = "MQ_INST_1_a%" + topic
		return as("shop", send.Command())
	}
	c.expect(codec.NoPermission, to("private"))
	c.expect(codec.Success, to("orders"))
	c.expect(codec.Success, to("orders", "DELAY", "2"))
	f.advance(2 * time.Minute)
	sends := f.broker.sends()
	equal(t, "topics", []string{sends[0].Topic, sends[1].Topic}, []string{"orders", "orders"})

	c.expect(codec.Success,
		as("shop",
			withBody(codec.NewRequest(codec.Heartbeat), []byte(`{"consumerDataSet":[{"groupName":"MQ_INST_1_a%g"}]}`))))
	f.broker.push(codec.NewRequest(40, codec.Pair{Name: "consumerGroup", Value: "g"}))
	equal(t, "the notice's group", (<-c.requests).Fields.Get("consumerGroup"), "MQ_INST_1_a%g")
}
