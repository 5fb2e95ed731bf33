//go:build integration

package rig

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

var web = http.Client{Timeout: Patience}

// pageOf returns the body of a reply that reports success.
func pageOf(reply *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", reply.Request.URL, reply.Status, body)
	}
	return string(body), errors.Join(err, reply.Body.Close())
}

// Metric returns the sum of the series with a name, such as `tminus_parked_messages`, or the one
// series with a name and labels, such as `tminus_broker_up{broker="broker-a"}`. It is an error if there is none.
func (r Ready) Metric(series string) (float64, error) {
	page, err := pageOf(web.Get("http://" + r.Admin + "/metrics"))
	if err != nil {
		return 0, err
	}
	sum, found := 0.0, false
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, series+" ") && !strings.HasPrefix(line, series+"{") {
			continue
		}
		words := strings.Fields(line)
		value, err := strconv.ParseFloat(words[len(words)-1], 64)
		if err != nil {
			return 0, err
		}
		sum += value
		found = true
	}
	if !found {
		return 0, fmt.Errorf("/metrics has no %s", series)
	}
	return sum, nil
}

// AwaitMetric waits until [Ready.Metric] is want.
func (r Ready) AwaitMetric(t testing.TB, series string, want float64) {
	t.Helper()
	Eventually(t, func() error {
		got, err := r.Metric(series)
		if err == nil && got != want {
			time.Sleep(250 * time.Millisecond) // each reading costs a call to every shard
			return fmt.Errorf("%s is %v, want %v", series, got, want)
		}
		return err
	})
}
