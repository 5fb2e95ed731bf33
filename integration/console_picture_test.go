//go:build integration

package integration_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

// TestConsolePicture takes the READMEs' pictures, after a minute of a shop's traffic. `make screenshot` runs it.
func TestConsolePicture(t *testing.T) {
	dir := os.Getenv("TMINUS_PICTURES")
	if dir == "" {
		t.Skip("TMINUS_PICTURES names no directory")
	}
	o := newOperator(t, rig.StartBrowser(t), rig.StartTminus(t))
	o.load("")
	o.Expect("#due", "Nothing is held")
	o.Open("about:blank") // to leave the processors to the server

	// Unpaid orders time out within half an hour. Reminders come later, and coupons all at once.
	var backlog []*codec.Command
	add := func(topic string, n int, wait func() time.Duration) {
		for range n {
			backlog = append(backlog, timedSend(topic, rig.Unique(topic), wait()).Command())
		}
	}
	for minute := range 30 {
		add("orders", int(1900+500*math.Cos(float64(minute)/4)),
			func() time.Duration { return time.Duration(minute)*time.Minute + 10*time.Second + rand.N(time.Minute) })
	}
	add("reminders", 9000, func() time.Duration { return 30*time.Minute + rand.N(30*time.Minute) })
	add("reminders", 9000, func() time.Duration { return time.Hour + rand.N(7*24*time.Hour) })
	add("coupons", 3000, func() time.Duration { return 44 * time.Minute })
	mustAcceptAll(t, o.conn, 200, backlog)
	o.conn.Call(t, rig.NewSend("orders", 0, "typo", rig.Pair(startDeliverTime, "tomorrow")).Command())
	o.conn.Call(t, timedSend("coupons", "far", 900*24*time.Hour).Command())

	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() { stopped <- sendOrders(o.conn, stop) }()
	time.Sleep(80 * time.Second) // the console shows the last minute, which must not include the backlog's arrival
	for language, file := range map[string]string{"en": "console.png", "zh-CN": "console.zh-CN.png"} {
		o.Prefer(language)
		o.load("")
		o.ExpectCount(".bars a", 60)
		o.Save(filepath.Join(dir, file))
		t.Log(o.Evaluate(`document.querySelector("#lateness").innerText`))
	}
	close(stop)
	must(t, <-stopped)
}

// sendOrders sends about 40 a second, at random times.
func sendOrders(conn *rig.Conn, stop <-chan struct{}) error {
	for {
		select {
		case <-stop:
			return nil
		case <-time.After(rand.N(50 * time.Millisecond)):
		}
		reply, err := conn.Try(timedSend("orders", rig.Unique("order"), 30*time.Minute).Command(), rig.Patience)
		if err != nil {
			return err
		} else if reply.Code != codec.Success {
			return fmt.Errorf("a send got code %d: %s", reply.Code, reply.Remark)
		}
	}
}
