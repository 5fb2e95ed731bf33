package bridge

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/internal/client"
	"github.com/tminus-mq/tminus/internal/wire"
)

// vitals is what a broker says of its own progress.
type vitals struct {
	// asked is when the request was sent, by this process's clock.
	asked time.Time
	// clock is the broker's own time when it answered, in epoch milliseconds. It is up to a second slow.
	clock int64
	// dispatching says that the broker has stored messages that its queues do not show yet.
	dispatching bool

	hasWheel bool
	// The timer has fired every slot up to firedUpTo, but has yet to take in its latest unqueued records.
	firedUpTo, unqueued int64
}

func (s *side) vitals(ctx context.Context, q Queue) (vitals, error) {
	asked := time.Now()
	reply, err := s.ask(ctx, q, codec.NewRequest(wire.GetRuntimeInfo), "a request for its status")
	if err != nil {
		return vitals{}, err
	}
	v, err := parseVitals(reply.Body, asked)
	if err != nil {
		return vitals{}, s.failed(fmt.Errorf("the status of broker %s: %w", q.Broker, err))
	}
	return v, nil
}

// parseVitals takes this process's clock for the broker's, if the broker does not tell its own.
func parseVitals(body []byte, asked time.Time) (vitals, error) {
	var status struct {
		Table struct {
			Boot           string `json:"bootTimestamp"`
			Uptime         string `json:"runtime"`
			DispatchBehind string `json:"dispatchBehindBytes"`
			SecondsBehind  string `json:"timerReadBehind"`
			RecordsBehind  string `json:"timerOffsetBehind"`
		} `json:"table"`
	}
	if err := json.Unmarshal(body, &status); err != nil {
		return vitals{}, err
	}
	t := status.Table
	v := vitals{asked: asked, clock: asked.UnixMilli(), dispatching: t.DispatchBehind != "" && t.DispatchBehind != "0"}
	var days, hours, minutes, seconds int64
	boot, bootErr := strconv.ParseInt(t.Boot, 10, 64)
	// The days have a comma from 1,000 on.
	_, uptimeErr := fmt.Sscanf(strings.ReplaceAll(t.Uptime, ",", ""), "[ %d days %d hours %d minutes %d seconds ]",
		&days, &hours, &minutes, &seconds)
	if bootErr == nil && uptimeErr == nil {
		v.clock = boot + (((days*24+hours)*60+minutes)*60+seconds)*1000
	}
	if t.SecondsBehind == "" {
		return v, nil
	}
	behind, behindErr := strconv.ParseInt(t.SecondsBehind, 10, 64)
	unqueued, unqueuedErr := strconv.ParseInt(t.RecordsBehind, 10, 64)
	if behindErr != nil || unqueuedErr != nil {
		return vitals{}, fmt.Errorf("its timer is %.40q seconds and %.40q records behind, and both must be numbers",
			t.SecondsBehind, t.RecordsBehind)
	}
	v.hasWheel = true
	v.firedUpTo = v.clock - (max(behind, 0)+1)*1000 // the broker rounds down
	v.unqueued = max(unqueued, 0)
	return v, nil
}

// earliest returns the first moment at which the broker's clock can show a time.
func (v vitals) earliest(brokerTime int64) time.Time {
	return after(v.asked, brokerTime-v.clock-1000)
}

// after adds milliseconds to a time. It stops at a century, so that no due time can wrap round.
func after(t time.Time, ms int64) time.Time {
	const century = 100 * 365 * 24 * 3600 * 1000
	return t.Add(time.Duration(min(max(ms, -century), century)) * time.Millisecond)
}

// awaitDispatch allows a broker a moment to show in its queues all that it has stored.
func (s *side) awaitDispatch(ctx context.Context, q Queue) error {
	for began := time.Now(); time.Since(began) < dispatchTime; {
		if v, _ := s.vitals(ctx, q); !v.dispatching { // a broker that does not tell is reported with its delays
			return ctx.Err()
		}
		if err := client.Sleep(ctx, pollPeriod); err != nil {
			return err
		}
	}
	return nil
}
