package broker

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tminus-mq/tminus/codec"
)

// figures is a broker's runtime info, under Apache's names. rocketmq-exporter reports none of
// them unless it finds all that it expects.
type figures map[string]string

func (f figures) number(name string, n int64) { f[name] = strconv.FormatInt(n, 10) }

// runtimeInfo serves GET_BROKER_RUNTIME_INFO (28).
func (b *Broker) runtimeInfo(r *request) error {
	now := b.opts.wall.Now()
	up := now.Sub(b.started)
	f := figures{
		"brokerVersion": "407", "brokerVersionDesc": "V4_9_7", "brokerActive": "true",
		// These zeros are true. No lock is held for the page cache, indexes are written with their
		// messages, and sends are accepted from the start.
		"pageCacheLockTimeMills": "0", "dispatchBehindBytes": "0", "dispatchMaxBuffer": "0",
		"startAcceptSendRequestTimeStamp": "0",
	}
	f.number("bootTimestamp", b.started.UnixMilli())
	f["runtime"] = fmt.Sprintf("[ %d days, %d hours, %d minutes, %d seconds ]",
		up/(24*time.Hour), up/time.Hour%24, up/time.Minute%60, up/time.Second%60)

	// No request is ever queued for a thread pool.
	for _, pool := range []string{"send", "pull", "query"} {
		f.number(pool+"ThreadPoolQueueSize", 0)
		f.number(pool+"ThreadPoolQueueCapacity", 0)
		f.number(pool+"ThreadPoolQueueHeadWaitTimeMills", 0)
	}

	f.number("remainTransientStoreBufferNumbs", math.MaxInt32) // Apache's value when it has no such pool

	b.traffic.addFigures(f, now)
	b.addStoreFigures(f, now)
	return okJSON(r, struct {
		Table figures `json:"table"`
	}{f})
}

func (t *traffic) addFigures(f figures, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rates := map[string][]string{}
	for _, p := range []period{lastTenSeconds, lastMinute, lastTenMinutes} {
		put := t.flows[flow{direction: stored}].read(p, t.started, now.UnixMilli())
		got := t.flows[flow{direction: pulled}].read(p, t.started, now.UnixMilli())
		missed := t.misses.read(p, t.started, now.UnixMilli())
		for name, n := range map[string]int64{
			"putTps":            put.messages,
			"getTransferedTps":  got.messages, // 4.x
			"getTransferredTps": got.messages, // 5.x
			"getFoundTps":       got.times,
			"getMissTps":        missed.times,
			"getTotalTps":       got.times + missed.times,
		} {
			rates[name] = append(rates[name], fmt.Sprintf("%.4f", put.perSecond(n)))
		}
	}
	for name, byPeriod := range rates {
		f[name] = strings.Join(byPeriod, " ")
	}

	for prefix, count := range map[string]*dailyCount{"msgPutTotal": &t.puts, "msgGetTotal": &t.gets} {
		count.add(now, 0) // midnight may have passed since the last message
		f.number(prefix+"TodayNow", count.total)
		f.number(prefix+"TodayMorning", count.today)
		f.number(prefix+"YesterdayMorning", count.yesterday)
	}
	f.number("putMessageTimesTotal", t.puts.total)
	f.number("putMessageSizeTotal", t.putBytes)
	f["putMessageAverageSize"] = fmt.Sprintf("%.1f", float64(t.putBytes)/float64(max(t.puts.total, 1)))
	f.number("getMessageEntireTimeMax", t.slowestRead.Milliseconds())
}

func (b *Broker) addStoreFigures(f figures, now time.Time) {
	log := b.store.Extent()
	f.number("commitLogMinOffset", log.Min)
	f.number("commitLogMaxOffset", log.Max)
	oldest, ok := b.store.Oldest()
	if !ok {
		oldest = -1
	}
	f.number("earliestMessageTimeStamp", oldest)

	distribution, slowest, unsynced := b.syncs.report(now.UnixMilli())
	f["putMessageDistributeTime"] = distribution
	f.number("putMessageEntireTimeMax", slowest.Milliseconds())
	f["remainHowManyDataToFlush"] = fmt.Sprint(unsynced, " B") // the exporter ignores the unit

	disk, err := b.opts.fs.GetDiskUsage(b.opts.Dir)
	if err != nil || disk.TotalBytes == 0 {
		return
	}
	ratio := fmt.Sprintf("%.4f", float64(disk.UsedBytes)/float64(disk.TotalBytes))
	f["commitLogDiskRatio"] = ratio
	f["consumeQueueDiskRatio"] = ratio
	f["commitLogDirCapacity"] = fmt.Sprintf("Total : %s, Free : %s.",
		humanize.IBytes(disk.TotalBytes), humanize.IBytes(disk.AvailBytes))
}

// namedFlow returns the flow that Apache's name and key stand for.
func namedFlow(name, key string) (flow, bool) {
	topic, group, _ := strings.Cut(key, "@")
	switch name {
	case "TOPIC_PUT_NUMS", "TOPIC_PUT_SIZE":
		return flow{direction: stored, topic: key}, true
	case "GROUP_GET_NUMS", "GROUP_GET_SIZE":
		return flow{pulled, topic, group}, topic != ""
	case "SNDBCK_PUT_NUMS":
		return flow{sentBack, topic, group}, true
	case "BROKER_PUT_NUMS":
		return flow{direction: stored}, key == Cluster
	case "BROKER_GET_NUMS":
		return flow{direction: pulled}, key == Cluster
	}
	return flow{}, false
}

type periodStats struct {
	Sum       int64   `json:"sum"`
	PerSecond float64 `json:"tps"`
	PerTime   float64 `json:"avgpt"`
}

// flowStats serves VIEW_BROKER_STATS_DATA (315). Tools take code 1 to mean that there is no such figure.
func (b *Broker) flowStats(r *request) error {
	name, key := r.text("statsName"), r.text("statsKey")
	f, known := namedFlow(name, key)
	body := map[string]periodStats{}
	for member, p := range map[string]period{"statsMinute": lastMinute, "statsHour": lastHour, "statsDay": lastDay} {
		got, measured := b.traffic.read(f, p)
		if !known || !measured {
			return refuse(codec.SystemError, "the broker has no figure %.40q for %.400q", name, key)
		}
		sum := got.messages
		if strings.HasSuffix(name, "_SIZE") {
			sum = got.bytes
		}
		body[member] = periodStats{sum, got.perSecond(sum), float64(sum) / float64(max(got.times, 1))}
	}
	return okJSON(r, body)
}
