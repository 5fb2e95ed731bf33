//go:build integration

package integration_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tminus-mq/tminus/codec"
	"github.com/tminus-mq/tminus/integration/internal/rig"
)

var (
	wrongSecret = rig.Credentials{AccessKey: rig.Writer.AccessKey, SecretKey: "mistypedSecret"}
	unknownKey  = rig.Credentials{AccessKey: "exampleNobody", SecretKey: "nobodysSecret"}
)

// An aclFile is the path that tminus has as --acl.
type aclFile string

func newACLFile(t *testing.T, accounts ...rig.Account) aclFile {
	t.Helper()
	file := aclFile(filepath.Join(t.TempDir(), "plain_acl.yml"))
	file.save(t, rig.PlainACL(accounts...))
	return file
}

// save replaces the file in one step, as editors do.
func (f aclFile) save(t *testing.T, text string) {
	t.Helper()
	must(t, os.WriteFile(string(f)+".new", []byte(text), 0o600))
	must(t, os.Rename(string(f)+".new", string(f)))
}

// startGuarded starts tminus with --acl. An Apache broker behind it enforces rig.Accounts too.
func (to target) startGuarded(t *testing.T, file aclFile, flags ...string) (tminus *rig.Tminus) {
	t.Helper()
	flags = append(flags, "--acl", string(file))
	if to == embeddedTarget {
		tminus = rig.StartEmbedded(t, flags...)
	} else {
		tminus = rig.GuardedCluster(t, rig.Version(to)).Proxy(t, flags...)
	}
	tminus.Endpoint.AdministerAs(rig.Administrator.Credentials)
	return tminus
}

func guardsWithAccounts(t *testing.T) {
	for _, to := range targets {
		inParallel(t, string(to), func(t *testing.T) {
			e := aclSetup.start(t, to).Endpoint
			ons := rig.ONS180.As(rig.Writer.Credentials)
			inParallel(t, "delayed sends arrive", func(t *testing.T) { sendsSynchronously(t, e, ons) })
			inParallel(t, "a backlog arrives", func(t *testing.T) { backlogArrivesIntact(t, startApp(t, e, ons)) })
			inParallel(t, "transactions", func(t *testing.T) { settlesTransactions(t, e, ons) })
			inParallel(t, "edited transactions", func(t *testing.T) { showsTransactionIDs(t, e, ons) })
			inParallel(t, "edited delays", func(t *testing.T) {
				sendsSynchronously(t,
					to.startGuarded(t, newACLFile(t, rig.Accounts...), "--delay-mode", "level").Endpoint, ons)
			})
			inParallel(t, "edited names", func(t *testing.T) {
				losesItsNamespace(t,
					to.startGuarded(t, newACLFile(t, rig.Accounts...), "--namespace", "strip").Endpoint, ons)
			})
			inParallel(t, "refusals", func(t *testing.T) { refusesStrangers(t, to) })
			inParallel(t, "a removed account", func(t *testing.T) { parksForARemovedAccount(t, to) })
		})
	}
}

func signsItsRequests(t *testing.T, e rig.Endpoint, lib *rig.Library) {
	topic, _ := rejectUntilDead(t, e, lib.As(rig.Writer.Credentials))
	m := newTimedMessage(rig.Topic{Name: topic}, rig.Now().Add(time.Hour))
	mistaken := lib.As(wrongSecret).Producer(t, rig.ProducerConfig{NameServer: e})
	defer mistaken.Abandon()
	if _, err := mistaken.Try(rig.Sync, m); err == nil {
		t.Error("a delayed send with the wrong secret was accepted")
	}
}

// dialBroker connects to the broker that has the topic.
func dialBroker(t *testing.T, e rig.Endpoint, topic string) *rig.Conn {
	t.Helper()
	var route *codec.Route
	rig.Eventually(t, func() (err error) {
		route, err = e.Route(topic)
		return err
	})
	return rig.Dial(t, route.Brokers[0].Addrs[codec.MasterID])
}

// sendInAnHour returns a send that is held until the test clock has moved.
func sendInAnHour(topic, key string) *codec.Send {
	return rig.NewSend(topic, 0, key, rig.Pair(timerDelaySec, "3600"))
}

func refusesStrangers(t *testing.T, to target) {
	tminus := to.startGuarded(t, newACLFile(t, rig.Accounts...), "--log-level", "debug")
	e := tminus.Endpoint
	topic := e.NewTopic(t, "orders")
	conn := dialBroker(t, e, topic.Name)
	// The refusals follow a success on the same connection and topic, which must earn them nothing.
	mustAccept(t, conn.As(rig.Writer.Credentials), sendInAnHour(topic.Name, "allowed"))

	for _, c := range []struct {
		name   string
		signer rig.Credentials
		reason string
	}{
		{"a wrong secret", wrongSecret, "signature"},
		{"no signature", rig.Credentials{}, "sign"},
		{"an unknown key", unknownKey, "account"},
		{"no PUB", rig.Reader.Credentials, "PUB"},
	} {
		check := func(what string, code int, remark string) {
			t.Helper()
			if code != int(codec.NoPermission) || !strings.Contains(remark, c.signer.AccessKey) ||
				!strings.Contains(remark, c.reason) {
				t.Errorf("%s, %s: got code %d (%s), want 16 with %q and %q",
					c.name, what, code, remark, c.signer.AccessKey, c.reason)
			}
			checkNoSecret(t, "a remark", []byte(remark))
		}
		for what, send := range map[string]*codec.Send{
			"delayed": sendInAnHour(topic.Name, "refused"),
			"plain":   rig.NewSend(topic.Name, 0, "refused"),
			"batch":   newBatch(topic.Name, nil, nil),
		} {
			reply := conn.As(c.signer).Call(t, send.Command())
			check(what, int(reply.Code), reply.Remark)
		}
		_, err := rig.Java497.As(c.signer).Producer(t, rig.ProducerConfig{NameServer: e}).Try(rig.Sync,
			newTimedMessage(topic, rig.Now().Add(time.Hour)))
		check("by Apache's client", rig.ResponseCode(err), fmt.Sprint(err))
	}

	if reply := conn.As(wrongSecret).Call(t, rig.PullRequest(topic.Name, 0, 0)); reply.Code != codec.NoPermission {
		t.Errorf("a pull with the wrong secret got code %d, want 16", reply.Code)
	}
	if reply := conn.As(rig.Writer.Credentials).Call(t,
		codec.NewRequest(codec.DeleteTopic, rig.Pair("topic", topic.Name))); reply.Code != codec.NoPermission {
		t.Errorf("deleting the topic as no administrator got code %d, want 16", reply.Code)
	}
	if stored := e.Read(t, topic.Name); len(stored) > 0 {
		t.Errorf("the topic has %d messages, want none", len(stored))
	}
	checkNoSecretKept(t, tminus, rig.Writer.AccessKey)
	expectHeld(t, tminus, 1)
}

func parksForARemovedAccount(t *testing.T, to target) {
	const held = 3
	file := newACLFile(t, rig.Accounts...)
	tminus := to.startGuarded(t, file, "--test-clock", "--log-level", "debug")
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	conn := dialBroker(t, tminus.Endpoint, topic)
	for range held {
		mustAccept(t, conn.As(rig.SecondWriter.Credentials), sendInAnHour(topic, "leaves"))
		mustAccept(t, conn.As(rig.Writer.Credentials), sendInAnHour(topic, "stays"))
	}

	file.save(t, rig.PlainACL(rig.Administrator, rig.Writer))
	awaitCode(t, conn.As(rig.SecondWriter.Credentials), rig.PullRequest(topic, 0, 0), codec.NoPermission)
	tminus.AdvanceClock(t, 2*time.Hour)
	awaitLogLine(t, tminus, `"level":"ERROR"`, "parked")
	for _, record := range tminus.Endpoint.AwaitStored(t, topic, held) {
		if record.Key() != "stays" {
			t.Errorf("a message of the removed account was delivered")
		}
	}

	checkNoSecretKept(t, tminus, rig.SecondWriter.AccessKey)
	tminus.Stop(t)
	tminus.Start(t)
	if tminus.Held != 0 || tminus.Parked != held {
		t.Errorf("the store has %d held and %d parked messages, want 0 and %d", tminus.Held, tminus.Parked, held)
	}
}

func TestACLFileReloads(t *testing.T) {
	t.Parallel()
	file := newACLFile(t, rig.Administrator, rig.Writer)
	tminus := embeddedTarget.startGuarded(t, file)
	topic := tminus.Endpoint.NewTopic(t, "orders").Name
	first := dialBroker(t, tminus.Endpoint, topic).As(rig.Writer.Credentials)
	second := dialBroker(t, tminus.Endpoint, topic).As(rig.SecondWriter.Credentials)
	send := sendInAnHour(topic, "order")
	awaitCode(t, second, send.Command(), codec.NoPermission)

	file.save(t, rig.PlainACL(rig.Accounts...))
	awaitCode(t, second, send.Command(), codec.Success)

	// The line at fault holds a secret, which the complaint must not quote.
	file.save(t,
		rig.PlainACL(rig.Administrator)+"- accessKey: exampleWriter\n  secretKey: \""+rig.Writer.SecretKey+"\n")
	awaitLogLine(t, tminus, "plain_acl.yml", "line ")
	mustAccept(t, first, send)
	mustAccept(t, second, send)

	demoted := rig.Writer
	demoted.Publish = false
	file.save(t, rig.PlainACL(demoted, rig.SecondWriter))
	awaitCode(t, first, send.Command(), codec.NoPermission)
	mustAccept(t, second, send)
	checkNoSecretKept(t, tminus, rig.Writer.AccessKey)
}

func awaitCode(t *testing.T, conn *rig.Conn, req *codec.Command, want codec.Code) {
	t.Helper()
	rig.Eventually(t, func() error {
		if reply := conn.Call(t, req); reply.Code != want {
			return fmt.Errorf("request %d got code %d (%s), want %d", req.Code, reply.Code, reply.Remark, want)
		}
		return nil
	})
}

func awaitLogLine(t *testing.T, tminus *rig.Tminus, one, other string) {
	t.Helper()
	rig.Eventually(t, func() error {
		for line := range strings.Lines(tminus.Log(t)) {
			if strings.Contains(line, one) && strings.Contains(line, other) {
				return nil
			}
		}
		return fmt.Errorf("no line of the log has %q and %q", one, other)
	})
}

func checkNoSecret(t *testing.T, where string, data []byte) {
	t.Helper()
	for _, account := range rig.Accounts {
		if bytes.Contains(data, []byte(account.SecretKey)) {
			t.Errorf("%s has the secret of %s", where, account.AccessKey)
		}
	}
}

// checkNoSecretKept searches the log and the data directory. It is for a
// tminus in its first run, whose writes are not yet compressed: finding the
// access key of a held message shows that a secret would be found too.
func checkNoSecretKept(t *testing.T, tminus *rig.Tminus, storedKey string) {
	t.Helper()
	checkNoSecret(t, "the log", []byte(tminus.Log(t)))
	found := false
	must(t, filepath.WalkDir(tminus.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		checkNoSecret(t, path, data)
		found = found || bytes.Contains(data, []byte(storedKey))
		return err
	}))
	if !found {
		t.Errorf("the search does not find the access key %s in the store, so it proves nothing", storedKey)
	}
}
