package adminapi

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Client calls the API. Where the server answers a failure with more than its words, as it
// does for an edit, that is returned beside the error.
type Client struct {
	Base  string // from [ParseBase]
	Token string
}

// ParseBase reads an admin address: a URL, or what serve's --admin was given.
func ParseBase(text string) (string, error) {
	if strings.Contains(text, "@") { // before it is parsed, as a password may keep it from that
		return "", errors.New("the address has an account in it; give the token with --admin-token")
	}
	full := text
	if !strings.Contains(text, "://") {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || full != text && u.Port() == "" {
		return "", fmt.Errorf(
			"%.80q is not an admin address; write it like 127.0.0.1:9880, or https://tminus.example.com", text)
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); u.Hostname() == "" || ip.IsUnspecified() {
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	}
	return u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api/v1"), nil
}

// web follows no redirect, which would turn a change into a GET.
var web = &http.Client{
	Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 64,
	},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (c Client) do(ctx context.Context, path string, query url.Values, body []byte) (*http.Response, error) {
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, c.Base+"/api/v1/"+path+"?"+query.Encode(),
		bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	reply, err := web.Do(req)
	failed, ok := errors.AsType[*url.Error](err)
	if !ok {
		return reply, err
	}
	op, _ := errors.AsType[*net.OpError](err)
	switch mayHaveArrived := op == nil || op.Op != "dial"; {
	case body != nil && mayHaveArrived:
		return nil, fmt.Errorf("no answer from %s%s: %w", c.Base, doubt(req), failed.Err)
	case ctx.Err() != nil:
		return nil, err
	}
	return nil, fmt.Errorf("no answer from %s: %w; check that tminus is running, "+
		"and that --admin is its HTTP address (9880 by default)", c.Base, failed.Err)
}

// doubt is the end of a sentence about a request whose answer is not known.
func doubt(req *http.Request) string {
	if req.Method == http.MethodGet {
		return ""
	}
	return ", so the change may or may not have been made"
}

func read[T any](c Client, reply *http.Response) (answer T, err error) {
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, 256<<20))
	if err != nil {
		return answer, fmt.Errorf("the answer from %s broke off%s: %w", c.Base, doubt(reply.Request), err)
	}
	var failure Failure
	isJSON := reply.Header.Get("Content-Type") == "application/json"
	readable := isJSON && json.Unmarshal(text, &answer) == nil && json.Unmarshal(text, &failure) == nil
	switch {
	case reply.StatusCode >= http.StatusInternalServerError && failure.Error == "": // a gateway in front of tminus
		return answer, fmt.Errorf("%s answers %q in place of tminus%s", c.Base, reply.Status, doubt(reply.Request))
	case !readable, reply.StatusCode != http.StatusOK && failure.Error == "":
		return answer, fmt.Errorf("%s answers %q, and not as tminus's API; check --admin", c.Base, reply.Status)
	case reply.StatusCode == http.StatusUnauthorized:
		return answer, fmt.Errorf(
			"%s wants its token; give the server's --admin-token, with that flag or in TMINUS_ADMIN_TOKEN", c.Base)
	case reply.StatusCode != http.StatusOK:
		return answer, errors.New(failure.Error)
	}
	return answer, nil
}

func call[T any](ctx context.Context, c Client, path string, query url.Values, body []byte) (answer T, err error) {
	reply, err := c.do(ctx, path, query, body) //nolint:bodyclose // read closes it
	if err != nil {
		return answer, err
	}
	return read[T](c, reply)
}

func post[T, Request any](ctx context.Context, c Client, path string, request Request) (answer T, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	return call[T](ctx, c, path, nil, body)
}

// segment also escapes dots, or the keys "." and ".." would be taken for directories.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

// List returns a page. The first has no cursor.
func (c Client) List(ctx context.Context, f Filter, cursor string, limit int) (Page, error) {
	query := f.Values()
	query.Set("cursor", cursor)
	query.Set("limit", strconv.Itoa(limit))
	return call[Page](ctx, c, "messages", query, nil)
}

// Show returns the one message with an id of any kind.
func (c Client) Show(ctx context.Context, id string) (Detail, error) {
	return call[Detail](ctx, c, "messages/"+segment(id), nil, nil)
}

// Count counts what matches.
func (c Client) Count(ctx context.Context, f Filter) (Count, error) {
	return call[Count](ctx, c, "count", f.Values(), nil)
}

// Edit changes the messages with an id of any kind.
func (c Client) Edit(ctx context.Context, verb Verb, id string, e Edit) (Results, error) {
	return post[Results](ctx, c, "messages/"+segment(id)+"/"+string(verb), e)
}

// Purge cancels what matches.
func (c Client) Purge(ctx context.Context, p Purge) (Purged, error) {
	return post[Purged](ctx, c, "purge", p)
}

// Overview returns the state of the replica that answers, and of the schedule.
func (c Client) Overview(ctx context.Context) (Overview, error) {
	return call[Overview](ctx, c, "overview", nil, nil)
}

// Topics lists those that hold something, or are paused.
func (c Client) Topics(ctx context.Context) (Topics, error) {
	return call[Topics](ctx, c, "topics", nil, nil)
}

// SetPaused pauses or resumes a topic.
func (c Client) SetPaused(ctx context.Context, topic string, paused bool) (Switched, error) {
	verb := "/resume"
	if paused {
		verb = "/pause"
	}
	return call[Switched](ctx, c, "topics/"+segment(topic)+verb, nil, []byte{})
}

// Export gives each whole line of an export, with its line break, to write.
func (c Client) Export(ctx context.Context, f Filter, write func(line []byte) error) error {
	reply, err := c.do(ctx, "export", f.Values(), nil)
	if err != nil {
		return err
	} else if reply.Header.Get("Content-Type") != ExportType {
		if _, err = read[Failure](c, reply); err == nil {
			err = fmt.Errorf("%s does not answer as tminus's API; check --admin", c.Base)
		}
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	for lines := bufio.NewReaderSize(reply.Body, 64<<10); err == nil; {
		var line []byte
		var failure Failure
		switch line, err = lines.ReadBytes('\n'); {
		case errors.Is(err, io.EOF) && len(line) == 0:
			return nil
		case bytes.HasPrefix(line, []byte(`{"error":`)) && json.Unmarshal(line, &failure) == nil:
			err = errors.New(failure.Error)
		case err == nil:
			err = write(line)
		}
	}
	return fmt.Errorf("the export is incomplete: %w", err)
}

// ExportType is the media type of an export.
const ExportType = "application/jsonl"

// ImportOptions are the parameters of an import.
type ImportOptions struct {
	// Broker, if set, takes the entries for brokers that the upstream does not have.
	Broker string
	// Queues, if set, is how many a topic has on a broker here. Higher ones are folded into those.
	Queues int
	// Again holds even what has been imported before, and may have been delivered since.
	Again bool
}

// Import sends at most [MaxImport] bytes of an export.
func (c Client) Import(ctx context.Context, lines []byte, opts ImportOptions) (Imported, error) {
	query := url.Values{"broker": {opts.Broker}, "again": {strconv.FormatBool(opts.Again)}}
	if opts.Queues > 0 {
		query.Set("queues", strconv.Itoa(opts.Queues))
	}
	return call[Imported](ctx, c, "import", query, lines)
}
