//go:build integration

package figures_test

import (
	"context"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

const (
	waitingPolls = 5000
	pollGroups   = 50
	// pollWait is the longest that the API allows.
	pollWait = 30 * time.Second

	timedPolled = 1000
	timedApart  = 10 * time.Millisecond
)

// onsHTTP makes requests as the SDKs do, without a signature.
type onsHTTP struct {
	*http.Client
	endpoint rig.Endpoint
}

type polledMessage struct {
	Body   string `xml:"MessageBody"`
	Handle string `xml:"ReceiptHandle"`
}

// call takes an empty poll for a success.
func (c onsHTTP) call(ctx context.Context, method, topic, query, body string) ([]polledMessage, error) {
	url := fmt.Sprintf("http://%s/topics/%s/messages?%s", c.endpoint, topic, query)
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	reply, err := c.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	var answer struct {
		Code     string
		Messages []polledMessage `xml:"Message"`
	}
	if err == nil && len(text) > 0 {
		err = xml.Unmarshal(text, &answer)
	}
	if answer.Code == "MessageNotExist" {
		return nil, err
	}
	if err == nil && reply.StatusCode > http.StatusNoContent {
		err = fmt.Errorf("%s %s: %s", method, url, text)
	}
	return answer.Messages, err
}

// keepPolling passes on how late each message is. Its body is its due time.
func (c onsHTTP) keepPolling(ctx context.Context, topic, group string, late chan<- float64) error {
	query := fmt.Sprintf("consumer=%s&numOfMessages=16&waitseconds=%.0f", group, pollWait.Seconds())
	for {
		messages, err := c.call(ctx, http.MethodGet, topic, query, "")
		if err != nil {
			return err
		}
		arrived := time.Now()
		for _, m := range messages {
			due, err := strconv.ParseInt(m.Body, 10, 64)
			if err != nil {
				return err
			}
			handles := "<ReceiptHandles><ReceiptHandle>" + m.Handle + "</ReceiptHandle></ReceiptHandles>"
			if _, err := c.call(ctx, http.MethodDelete, topic, "consumer="+group, handles); err != nil {
				return err
			}
			late <- float64(arrived.Sub(time.UnixMilli(due)).Microseconds()) / 1000
		}
	}
}

// publishTimed gives the topics their messages in turn. All are sent before the first is due.
func (c onsHTTP) publishTimed(b *testing.B, topics []string) {
	first := time.Now().Add(5 * time.Second)
	var publishers errgroup.Group
	publishers.SetLimit(16)
	for n := range timedPolled {
		publishers.Go(func() error {
			body := fmt.Sprintf("<Message><MessageBody>%d</MessageBody><Properties>__STARTDELIVERTIME:%[1]d"+
				"</Properties></Message>", first.Add(time.Duration(n)*timedApart).UnixMilli())
			_, err := c.call(b.Context(), http.MethodPost, topics[n%len(topics)], "", body)
			return err
		})
	}
	must(b, publishers.Wait())
}

// BenchmarkPublishedHTTP keeps polls waiting, each on its own connection, and then gives them timed messages.
func BenchmarkPublishedHTTP(b *testing.B) {
	s := rig.StartEmbedded(b)
	transport := &http.Transport{MaxIdleConnsPerHost: 2 * waitingPolls}
	defer transport.CloseIdleConnections()
	c := onsHTTP{&http.Client{Transport: transport}, s.Endpoint}
	topics := make([]string, pollGroups)
	for i := range topics {
		topics[i] = s.Endpoint.NewTopic(b, "polled").Name
	}
	before := s.Usage(b)

	ctx, stop := context.WithCancelCause(b.Context())
	var pollers sync.WaitGroup
	defer pollers.Wait()
	defer stop(nil)
	late := make(chan float64, 2*timedPolled)
	// They start over one wait, so that they do not all end and ask again at the same moment.
	start := time.Now()
	for n := range waitingPolls {
		time.Sleep(time.Until(start.Add(time.Duration(n) * pollWait / waitingPolls)))
		topic := topics[n%len(topics)]
		pollers.Go(func() { stop(c.keepPolling(ctx, topic, "GID_"+topic, late)) })
	}

	const idleFor = 30 * time.Second
	began := s.Usage(b)
	time.Sleep(idleFor)
	idle := s.Usage(b)
	must(b, context.Cause(ctx))
	if waiting, err := s.Metric("tminus_receives_waiting"); err != nil || waiting < waitingPolls*0.99 {
		b.Fatalf("%.0f polls wait: %v", waiting, err)
	}

	c.publishTimed(b, topics)
	lateness := make([]float64, timedPolled)
	for i := range lateness {
		select {
		case lateness[i] = <-late:
		case <-ctx.Done():
			b.Fatal(context.Cause(ctx))
		case <-time.After(rig.Patience):
			b.Fatalf("%d of %d messages have arrived", i, timedPolled)
		}
	}
	if slices.Sort(lateness); lateness[0] < 0 {
		b.Fatalf("a message was %.1f ms early", -lateness[0])
	}

	cpu := 100 * (idle.CPU - began.CPU).Seconds() / idleFor.Seconds()
	peak, p99 := s.Usage(b).Peak, lateness[timedPolled*99/100]
	figures := newTable("Waiting polls", "Memory: before", "waiting", "most", "CPU, of one core",
		"A timed message is late by: p50", "p99")
	figures.row(number(waitingPolls), megabytes(before.Memory), megabytes(idle.Memory), megabytes(peak),
		number(cpu)+"%", number(lateness[timedPolled/2])+" ms", number(p99)+" ms")
	publish(b, "http", figures.String())
}
