//go:build integration

package integration_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
	"github.com/tminus-mq/tminus/internal/adminapi"
)

// Selectors of the console.
const (
	dialog     = "dialog.confirm"
	confirming = "dialog.confirm button[type=submit]"
	drawer     = "dialog.drawer"
	notices    = "#notices"
	resultRows = "#results tbody tr"
)

// A consoleOperator has a browser, and a server whose console it shows.
type consoleOperator struct {
	*rig.Browser
	t      *testing.T
	tminus *rig.Tminus
	api    adminapi.Client
	conn   *rig.Conn // a producer's
	admin  string    // the URL that the browser uses
}

func newOperator(t *testing.T, b *rig.Browser, tminus *rig.Tminus) *consoleOperator {
	t.Helper()
	return &consoleOperator{
		Browser: b.For(t), t: t, tminus: tminus, api: tminus.API(), conn: rig.Dial(t, string(tminus.Endpoint)),
		admin: "http://" + tminus.Admin,
	}
}

// A consoleCase gets an empty server with an embedded broker and a test clock.
type consoleCase struct {
	name string
	run  func(t *testing.T, o *consoleOperator)
}

// runConsoleCases runs them in turn in one browser, which is slow to start.
func runConsoleCases(t *testing.T, cases ...consoleCase) {
	t.Helper()
	b := rig.StartBrowser(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { c.run(t, newOperator(t, b, rig.StartEmbedded(t, "--test-clock"))) })
	}
}

// load opens the console afresh, at a place such as "messages?topic=orders".
func (o *consoleOperator) load(place string) {
	o.t.Helper()
	o.Open(o.admin + "/#/" + place)
}

func (o *consoleOperator) visit(view string) {
	o.t.Helper()
	o.Click(`nav a[href="#/` + view + `"]`)
}

// openMessage searches for a key that one message has, and opens that.
func (o *consoleOperator) openMessage(key string) {
	o.t.Helper()
	o.Type("input[name=key]", key+"\r")
	o.Expect("#history h2", strings.TrimSpace(key))
	o.ExpectCount(resultRows, 1)
	o.Click(resultRows + " .when")
	o.Expect(drawer, "TMINUS_ID", "Properties")
}

func (o *consoleOperator) closeMessage() {
	o.t.Helper()
	o.Click("#close")
	o.ExpectCount(drawer, 0)
}

// row selects the row of the message with a key.
func (o *consoleOperator) row(key string) string {
	o.t.Helper()
	return fmt.Sprintf(`%s:has(a[href*="%s"])`, resultRows, o.held(key).ID)
}

// awaitRefreshes returns once the page has had n more answers from a route of the API.
func (o *consoleOperator) awaitRefreshes(route string, n int) {
	o.t.Helper()
	o.Evaluate("performance.clearResourceTimings()")
	o.Await(fmt.Sprintf(
		`performance.getEntriesByType("resource").filter((r) => r.name.includes("/v1/%s?")).length >= %d`, route, n),
		"true")
}

func timedSend(topic, key string, wait time.Duration, properties ...codec.Pair) *codec.Send {
	return rig.NewSend(topic, 0, key, append(properties, rig.Pair(startDeliverTime, rig.Now().Add(wait).String()))...)
}

// hold sends a delayed message to the topic orders.
func (o *consoleOperator) hold(key string, wait time.Duration, properties ...codec.Pair) {
	o.t.Helper()
	mustAccept(o.t, o.conn, timedSend("orders", key, wait, properties...))
}

// holdMany sends TOPIC-0, TOPIC-1 and so on. The first is due in ten minutes, and the others follow a minute apart.
func (o *consoleOperator) holdMany(topic string, n int) {
	o.t.Helper()
	var sends []*codec.Command
	for i := range n {
		sends = append(sends, timedSend(topic, fmt.Sprint(topic, "-", i), time.Duration(10+i)*time.Minute).Command())
	}
	mustAcceptAll(o.t, o.conn, 100, sends)
}

// held returns the one message with a key.
func (o *consoleOperator) held(key string) adminapi.Detail {
	o.t.Helper()
	d, err := o.api.Show(o.t.Context(), key)
	must(o.t, err)
	return d
}

// edit changes a message as someone else would, outside this browser.
func (o *consoleOperator) edit(verb adminapi.Verb, key string, e adminapi.Edit) {
	o.t.Helper()
	_, err := o.api.Edit(o.t.Context(), verb, key, e)
	must(o.t, err)
}

func (o *consoleOperator) expectCounted(f adminapi.Filter, want int64) {
	o.t.Helper()
	counted, err := o.api.Count(o.t.Context(), f)
	if err != nil || counted.Count != want {
		o.t.Errorf("%d messages match %+v, want %d; error %v", counted.Count, f, want, err)
	}
}

// A hitch is what a reverse proxy does with a change. pass hands it to tminus.
type hitch func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// behindProxy puts a reverse proxy in front of the console. It returns a way to give the next change a hitch.
func (o *consoleOperator) behindProxy() func(hitch) {
	var next atomic.Pointer[hitch]
	pass := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: o.tminus.Admin})
	pass.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			if h := next.Swap(nil); h != nil {
				(*h)(w, r, pass)
				return
			}
		}
		pass.ServeHTTP(w, r)
	}))
	o.t.Cleanup(proxy.Close)
	o.admin = proxy.URL
	return func(h hitch) { next.Store(&h) }
}

func loseReply(w http.ResponseWriter, r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	http.Error(w, "Bad Gateway", http.StatusBadGateway)
}

// stall returns a hitch that keeps a change waiting until resume is called, or the test ends.
func stall(t *testing.T) (h hitch, resume func()) {
	resumed := make(chan struct{})
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		select {
		case <-resumed:
			pass.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	}, func() { close(resumed) }
}

// onScreen writes a time as the console does.
func onScreen(at adminapi.Time, zone *time.Location) string {
	return at.Time().In(zone).Format(time.DateTime)
}

func loadZone(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(name)
	must(t, err)
	return zone
}
