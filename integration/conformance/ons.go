package conformance

import (
	"cmp"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/compat"
)

func keepsInstancePrefixes(t *trial) {
	if t.cfg.Namespace != "" {
		t.expect(t.sendPlain())
	} else {
		const instance = "MQ_INST_tminus_check"
		t.passThroughNewTopic(instance + "%" + t.unique())
	}
	t.pass("the message came back under its prefixed topic")
}

func toleratesNewerHeaders(t *trial) {
	t.expect(t.sendPlain())
	t.pass("it arrived unchanged")
}

func servesLitePulls(t *trial) {
	m := t.sendPlain()
	req := t.pullRequest(t.queue, t.await(m).QueueOffset, everything, 0)
	req.Code = codec.LitePullMessage
	req.Fields.Set("sysFlag", strconv.Itoa(pullHasFilter|pullIsLite))
	// A refusal is a failure too: the library hides it, and polls return nothing.
	t.checkPulled(m, t.ok("request 361", req))
	t.pass("request 361 returned the message")
}

// checkID holds where ons-client up to 1.8.4 looks for a transaction's id against the one that its send returns.
func (t *trial) checkID(h *half, where, got string) {
	if got != h.Properties.Get(codec.PropertyUniqueKey) {
		t.fail("%s is %.80s, so `getMsgID()` is not the id that the send returns", where, cmp.Or(got, "missing"))
	}
	t.pass("%s is the message's id", where)
}

func namesTransactions(t *trial) {
	h := t.sendHalf(t.message())
	t.checkID(h, "`transactionId` in the reply", h.reply.Fields.Get("transactionId"))
}

func namesCheckedTransactions(t *trial) {
	h := t.sendUndecided(t.checkedGroup())
	t.checkID(h, "`__transactionId__` in the check-back", t.awaitCheck(h).Properties.Get(codec.PropertyTransactionID))
}

func honoursCheckImmunity(t *trial) {
	const property = "CheckImmunityTimeInSeconds"
	group := t.checkedGroup()
	immune := t.sendUndecided(group, pair(property, "3600"))
	t.awaitCheck(t.sendUndecided(group)) // a later one, which shows when it would have been asked about
	t.sleep(settle)
	if _, asked := t.askedAbout(immune); asked {
		t.fail("`%s=3600` ignored: the producer was asked along with an ordinary transaction", property)
	}
	t.pass("the producer was asked about a later transaction, and not about this one")
}

// expectRoute asks as ali-ons does, which has no other way to a topic that does not exist yet.
func (t *trial) expectRoute(topic, complaint string) {
	if !t.eventually(func() bool { return t.route(topic, true) != nil }) {
		t.fail("%s", complaint)
	}
	t.pass("it has a route")
}

func routesNewTopics(t *trial) {
	t.expectRoute(t.newTopic(t.cfg.qualified(t.unique())),
		"a new topic has no route, and this client does not send by the template's, so its sends fail")
}

func routesNewRetryTopics(t *trial) {
	if t.cfg.Group != "" {
		t.skip("leave --group out", "it needs a group of its own")
	}
	t.expectRoute(compat.RetryPrefix+t.ownGroup(t.cfg.qualified("GID_"+t.unique())),
		"a new group's retry topic has no route before its first heartbeat, so this client raises `error` events")
}
