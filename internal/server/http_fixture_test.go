package server_test

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// httpApp is an ONS HTTP client of one topic and group. Copy it to change those.
type httpApp struct {
	f   *fixture
	t   *testing.T
	web *http.Client

	scheme, topic, group, instance string
	key, secret                    string
	// edit, if set, sees each request before it is signed.
	edit func(*http.Request)
}

// startHTTP starts the embedded broker, with leases that only the test clock ends.
func startHTTP(t *testing.T) (*fixture, httpApp) {
	f := prepareEmbedded(t).start()
	return f, f.newHTTPApp()
}

func (f *fixture) newHTTPApp() httpApp {
	web := &http.Client{Transport: &http.Transport{}, Timeout: 3 * patience}
	f.t.Cleanup(web.CloseIdleConnections)
	return httpApp{f: f, t: f.t, web: web, scheme: "http", topic: "orders", group: "shop"}
}

func (a httpApp) as(key string) httpApp {
	a.key = key
	a.secret = key + "Secret"
	return a
}

func (a httpApp) reading(topic, group string) httpApp {
	a.topic = strings.ReplaceAll(topic, "%", "%25")
	a.group = group
	return a
}

type httpMessage struct {
	ID     string `xml:"MessageId"`
	MD5    string `xml:"MessageBodyMD5"`
	Body   string `xml:"MessageBody"`
	Tag    string `xml:"MessageTag"`
	Handle string `xml:"ReceiptHandle"`

	Properties                                     string
	PublishTime, FirstConsumeTime, NextConsumeTime int64
	ConsumedTimes                                  int
}

// httpReply has the parts of every kind of reply.
type httpReply struct {
	status int
	text   string

	httpMessage
	Code     string
	Messages []httpMessage `xml:"Message"`
	Errors   []struct {
		Code   string `xml:"ErrorCode"`
		Handle string `xml:"ReceiptHandle"`
	} `xml:"Error"`
}

func (a httpApp) newRequest(ctx context.Context, method, query, body string) (*http.Request, error) {
	target := fmt.Sprintf("/topics/%s/messages?ns=%s%s", a.topic, a.instance, query)
	req, err := http.NewRequestWithContext(ctx, method, a.scheme+"://"+a.f.Addr()+target, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if a.edit != nil {
		a.edit(req)
	}
	if a.key != "" {
		mac := hmac.New(sha1.New, []byte(a.secret))
		_, _ = fmt.Fprintf(mac, "%s\n%s\n\n%s\n%s",
			method, req.Header.Get("Content-MD5"), req.Header.Get("Date"), target)
		req.Header.Set("Authorization", "MQ "+a.key+":"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	return req, nil
}

// try is given the query's further parameters, each with its &.
func (a httpApp) try(ctx context.Context, method, query, body string) (reply httpReply, err error) {
	req, err := a.newRequest(ctx, method, query, body)
	if err != nil {
		return reply, err
	}
	response, err := a.web.Do(req)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	reply = httpReply{status: response.StatusCode, text: string(text)}
	if err == nil && len(text) > 0 {
		err = xml.Unmarshal(text, &reply)
	}
	return reply, err
}

func (a httpApp) call(method, query, body string) httpReply {
	a.t.Helper()
	reply, err := a.try(a.t.Context(), method, query, body)
	must(a.t, err)
	return reply
}

// expect is given a status and a code, like "400 InvalidArgument", and parts of the reply's text.
func (a httpApp) expect(reply httpReply, outcome string, parts ...string) httpReply {
	a.t.Helper()
	code := reply.Code
	for _, e := range reply.Errors {
		code += e.Code + " "
	}
	if got := strings.TrimSpace(fmt.Sprint(reply.status, " ", code)); got != outcome {
		a.t.Fatalf("got %s, want %s: %.600s", got, outcome, reply.text)
	}
	contains(a.t, reply.text, parts...)
	return reply
}

func xmlElement(name, text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a builder never fails
	return "<" + name + ">" + escaped.String() + "</" + name + ">"
}

func httpDocument(body, tag string, properties ...string) string {
	return "<Message>" + xmlElement("MessageBody", body) + xmlElement("MessageTag", tag) +
		xmlElement("Properties", strings.Join(properties, "|")) + "</Message>"
}

// post is given properties like "name:value".
func (a httpApp) post(body string, properties ...string) httpReply {
	a.t.Helper()
	return a.call(http.MethodPost, "", httpDocument(body, "", properties...))
}

func (a httpApp) publish(body string, properties ...string) httpMessage {
	a.t.Helper()
	return a.expect(a.post(body, properties...), "201").httpMessage
}

func (a httpApp) poll(query string) httpReply {
	a.t.Helper()
	return a.call(http.MethodGet, "&consumer="+a.group+query, "")
}

// pollAside returns once the poll waits. A failure of the connection is a reply with no status.
func (a httpApp) pollAside(ctx context.Context, query string) <-chan httpReply {
	a.t.Helper()
	waiting := &a.f.frontEnd().Consumers.Waiting
	before := waiting.Load()
	replies := make(chan httpReply, 1)
	go func() {
		reply, err := a.try(ctx, http.MethodGet, "&consumer="+a.group+"&waitseconds=30"+query, "")
		reply.text = cmp.Or(reply.text, fmt.Sprint(err))
		replies <- reply
	}()
	eventually(a.t, "the poll waits", func() bool { return waiting.Load() > before })
	return replies
}

// receive waits for messages with these bodies, and returns them in that order.
func (a httpApp) receive(query string, bodies ...string) (all []httpMessage) {
	a.t.Helper()
	for len(all) < len(bodies) {
		reply := a.poll(fmt.Sprintf("&numOfMessages=%d&waitseconds=20%s", min(len(bodies)-len(all), 16), query))
		all = append(all, a.expect(reply, "200").Messages...)
	}
	slices.SortFunc(all, func(x, y httpMessage) int {
		return slices.Index(bodies, x.Body) - slices.Index(bodies, y.Body)
	})
	equal(a.t, "the bodies", httpBodies(all), bodies)
	return all
}

func (a httpApp) receiveNothing(query string) {
	a.t.Helper()
	a.expect(a.poll(query), "404 MessageNotExist")
}

func httpBodies(messages []httpMessage) (bodies []string) {
	for _, m := range messages {
		bodies = append(bodies, m.Body)
	}
	return bodies
}

// answer acknowledges messages, or with a trans of "commit" or "rollback" decides halves.
func (a httpApp) answer(trans string, messages ...httpMessage) httpReply {
	a.t.Helper()
	handles := ""
	for _, m := range messages {
		handles += xmlElement("ReceiptHandle", m.Handle)
	}
	return a.call(http.MethodDelete, "&consumer="+a.group+"&trans="+trans,
		"<ReceiptHandles>"+handles+"</ReceiptHandles>")
}

func (a httpApp) ack(messages ...httpMessage) {
	a.t.Helper()
	a.expect(a.answer("", messages...), "204")
}

// stored returns the bodies that the embedded broker has in a topic, sorted.
func (a httpApp) stored(topic string) (bodies []string) {
	a.t.Helper()
	records, err := a.f.Broker.Messages(topic)
	must(a.t, err)
	for _, r := range records {
		bodies = append(bodies, string(r.Body))
	}
	slices.Sort(bodies)
	return bodies
}

func httpDelay(d time.Duration) string { return startAt + ":" + in(d) }
