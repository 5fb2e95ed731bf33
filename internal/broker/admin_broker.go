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
		pair("aclEnable", "false"),
		codec.Int("fileReservedTime", int64(o.RetainFor.Hours())),
		codec.Int("transactionCheckInterval", o.TransactionCheckInterval.Milliseconds()),
		codec.Int("transactionCheckMax", o.TransactionChecks),
	} {
		text = fmt.Appendf(text, "%s=%s\n", p.Name, p.Value)
	}
	return r.okBody(text, pair("version", fmt.Sprintf(`{"counter":0,"timestamp":%d}`, b.started.UnixMilli())))
}

// runtimeInfo serves GET_BROKER_RUNTIME_INFO (28), for clusterList and brokerStatus.
func (b *Broker) runtimeInfo(r *request) error {
	now, log := b.now(), b.store.Extent()
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	out := fmt.Sprintf("%.1f", b.got.rate(now))
	table := map[string]string{
		"brokerVersion": "407", "brokerVersionDesc": "V4_9_7", "brokerActive": "true",
		"bootTimestamp":      number(b.started.UnixMilli()),
		"putTps":             fmt.Sprintf("%.1f", b.put.rate(now)),
		"getTransferedTps":   out, // 4.x
		"getTransferredTps":  out, // 5.x
		"commitLogMinOffset": number(log.Min),
		"commitLogMaxOffset": number(log.Max),
	}
	// clusterList prints these, and there is no such pool, lock or timer to wait for.
	for _, name := range []string{
		"sendThreadPoolQueueSize", "sendThreadPoolQueueHeadWaitTimeMills",
		"pullThreadPoolQueueSize", "pullThreadPoolQueueHeadWaitTimeMills",
		"ackThreadPoolQueueSize", "ackThreadPoolQueueHeadWaitTimeMills", "pageCacheLockTimeMills",
		"timerReadBehind", "timerOffsetBehind", "timerCongestNum", "timerEnqueueTps", "timerDequeueTps",
	} {
		table[name] = "0"
	}
	if oldest, ok := b.store.Oldest(); ok {
		table["earliestMessageTimeStamp"] = number(oldest)
	}
	if disk, err := b.opts.fs.GetDiskUsage(b.opts.Dir); err == nil && disk.TotalBytes > 0 {
		table["commitLogDiskRatio"] = fmt.Sprintf("%.4f", float64(disk.UsedBytes)/float64(disk.TotalBytes))
	}
	return okJSON(r, struct {
		Table map[string]string `json:"table"`
	}{table})
}
