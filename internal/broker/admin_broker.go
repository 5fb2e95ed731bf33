package broker

import (
	"fmt"
	"strconv"

	"github.com/tminus-mq/tminus/codec"
)

// settings serves GET_BROKER_CONFIG (26), under Apache's names.
func (b *Broker) settings(r *request) error {
	o := &b.opts
	var text []byte
	for _, p := range []codec.Pair{
		pair("brokerClusterName", Cluster),
		pair("brokerName", Name),
		codec.Int("brokerId", codec.MasterID),
		pair("brokerRole", "ASYNC_MASTER"),
		pair("flushDiskType", "SYNC_FLUSH"),
		pair("messageDelayLevel", o.Levels.String()),
		codec.Int("maxMessageSize", MaxMessageSize),
		pair("autoCreateTopicEnable", strconv.FormatBool(o.AutoCreate)),
		pair("autoCreateSubscriptionGroup", "true"),
		pair("enablePropertyFilter", "true"),
		pair("traceTopicEnable", "true"),
		pair("traceOn", "true"),
		pair("msgTraceTopicName", traceTopic),
		pair("slaveReadEnable", "false"),
		codec.Int("filterServerNums", 0),
		pair("useTLS", "false"), // for a broker's own connections to others
		pair("aclEnable", "false"),
		codec.Int("fileReservedTime", int64(o.RetainFor.Hours())),
		codec.Int("transactionCheckInterval", o.TransactionCheckInterval.Milliseconds()),
		codec.Int("transactionCheckMax", o.TransactionChecks),
	} {
		text = fmt.Appendf(text, "%s=%s\n", p.Name, p.Value)
	}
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
