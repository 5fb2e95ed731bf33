package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// pendingAnswered runs tminus pending against a server that has a fixed answer for each path.
// It answers the rest as a gateway does that has waited too long.
func pendingAnswered(t *testing.T, answers map[string]string, stdin string, args ...string) outcome {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, ok := answers[strings.TrimPrefix(r.URL.Path, "/api/v1/")]
		if !ok {
			http.Error(w, "no answer", http.StatusGatewayTimeout)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, answer)
	}))
	defer s.Close()
	var stdout, stderr strings.Builder
	args = append([]string{"pending", "--admin", s.URL}, args...)
	status := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func TestPendingPassesOnEveryDoubt(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		"count": `{"count":5,"unconfirmed":2}`,
		"purge": `{"cancelled":2,"maybe_sent":1,"too_late":1}`,
		"messages": `{"messages":[{"id":"A","state":"unconfirmed","maybe_sent":true},` +
			`{"id":"B","state":"waiting","paused":true,"maybe_sent":true}]}`,
		"messages/B":          `{"id":"B","state":"waiting","maybe_sent":true}`,
		"topics":              `{"topics":[{"topic":"orders","unconfirmed":1234}]}`,
		"topics/ordres/pause": `{"topic":"ordres","paused":true,"changed":true,"note":"the topic is unknown"}`,
	}
	pending := func(args ...string) outcome { return pendingAnswered(t, answers, "y\n", args...) }
	for filter, parts := range map[string][]string{
		"--all": {
			"Cancel 3 held messages?", "leaving out 2 unconfirmed",
			"cancelled 2 messages; 1 message of those may have been delivered already; too late for 1 message",
		},
		"--state=unconfirmed": {"cannot be purged"},
	} {
		o := pending("purge", filter)
		for _, part := range parts {
			if o.status != exitFailed || !strings.Contains(o.stdout+o.stderr, part) {
				t.Errorf("purge %s: got %+v, want a failure and %q", filter, o, part)
			}
		}
	}
	pending("list").expect(t, 0, "unconfirmed  ", "waiting (paused, maybe sent)")
	pending("show", "shared-key").expect(t, 0, "waiting (maybe sent)")
	pending("topics").expect(t, 0, "UNCONFIRMED", "1,234")
	pending("pause", "ordres").expect(t, 0, "paused ordres", "; the topic is unknown")
	pending("cancel", "B").expect(t, exitFailed, "504", "may or may not have been made")
}
