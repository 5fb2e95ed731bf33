package broker

import (
	"fmt"
	"time"

	"github.com/tminus-mq/tminus/codec"
)

// settingsText is the broker's settings, under Apache's names. useTLS is about a broker's own
// connections to others.
const settingsText = `brokerClusterName=%s
brokerName=%s
brokerId=0
brokerRole=ASYNC_MASTER
flushDiskType=SYNC_FLUSH
messageDelayLevel=%s
maxMessageSize=%d
autoCreateTopicEnable=%t
autoCreateSubscriptionGroup=true
enablePropertyFilter=true
traceTopicEnable=true
traceOn=true
msgTraceTopicName=%s
slaveReadEnable=false
filterServerNums=0
useTLS=false
aclEnable=false
fileReservedTime=%d
transactionCheckInterval=%d
transactionCheckMax=%d
`

// settings serves GET_BROKER_CONFIG (26).
func (b *Broker) settings(r *request) error {
	o := &b.opts
	text := fmt.Appendf(nil, settingsText, Cluster, Name, o.Levels, MaxMessageSize, o.AutoCreate, traceTopic,
		o.RetainFor/time.Hour, o.TransactionCheckInterval.Milliseconds(), o.TransactionChecks)
	return r.okBody(text, pair("version", fmt.Sprintf(`{"counter":0,"timestamp":%d}`, b.started.UnixMilli())))
}

// updateSettings serves UPDATE_BROKER_CONFIG (25).
func (*Broker) updateSettings(*request) error {
	return refuse(codec.NotSupported,
		"the embedded broker cannot change while it runs; change the flags of tminus serve")
}

// dropExpired serves DELETE_EXPIRED_COMMITLOG (329). It does now what retention would do within a minute.
func (b *Broker) dropExpired(r *request) error {
	if _, err := b.store.Trim(b.now()-b.opts.RetainFor.Milliseconds(), 0); err != nil {
		return err
	}
	return r.ok()
}

// cleanQueues serves CLEAN_EXPIRED_CONSUMEQUEUE (306) and CLEAN_UNUSED_TOPIC (316). There is never
// anything to clean: a queue's index is deleted with its messages, and a topic's queues with the topic.
func (*Broker) cleanQueues(r *request) error { return r.ok() }
