package bridge

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tminus-mq/tminus/internal/client"
)

// Config is what every step needs. Once Dir has a checkpoint, the name servers,
// namespaces, topics and groups may be left out.
type Config struct {
	From, To       client.Endpoint
	Topics, Groups []Rename
	Dir            string
	// OwnGroup is the group in whose name the bridge pulls and sends. It never commits an offset.
	OwnGroup string
	// Queues is for each broker of a topic that has to be created; 0 matches the source.
	Queues int
	// Adopt accepts other name servers than the checkpoint's.
	Adopt bool
	// Wait is how long copying may make no progress before a step that needs it gives up.
	Wait   time.Duration
	Logger *slog.Logger
}

// DefaultConfig lacks only what is to be moved, and where.
func DefaultConfig() Config {
	return Config{Dir: "./tminus-bridge", OwnGroup: "GID_tminus_bridge", Wait: time.Minute}
}

// Misuse is an error in a [Config], found before either cluster was asked anything.
type Misuse struct{ error }

func misuse(format string, args ...any) error { return Misuse{fmt.Errorf(format, args...)} }

// bridge is both sides, and the checkpoint as it was when last read.
type bridge struct {
	cfg      Config
	from, to *side
	state    *checkpoint
	// ledger is nil in the steps that do not need it.
	ledger *ledger
	// resumed says that the directory already knew all that cfg names.
	resumed bool
}

// prepare completes and checks the settings. It returns the directory's checkpoint, or nil.
func (cfg *Config) prepare() (*checkpoint, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if err := checkName("--bridge-group", cfg.OwnGroup); err != nil {
		return nil, Misuse{err}
	}
	return load(cfg.Dir)
}

// open writes nothing. A directory without a checkpoint gives an empty one.
func open(cfg Config) (*bridge, error) {
	state, err := cfg.prepare()
	if err != nil {
		return nil, err
	}
	if state == nil {
		if len(cfg.From.NameServers) == 0 || len(cfg.To.NameServers) == 0 || len(cfg.Topics) == 0 {
			return nil, misuse(
				"%s has no checkpoint yet, so --from, --to and --topic are needed; "+
					"or name the bridge's directory with --data-dir", cfg.Dir)
		}
		state = &checkpoint{
			Version: formatVersion, ID: rand.Text()[:idLength], From: endOf(cfg.From), To: endOf(cfg.To),
		}
	}
	b, known := &bridge{cfg: cfg, state: state}, len(state.Topics)+len(state.Groups)
	if err := b.reconcile(); err != nil {
		return nil, Misuse{err}
	}
	b.resumed = known == len(state.Topics)+len(state.Groups)
	b.from = newSide(sourceSide, b.cfg.From, cfg.OwnGroup)
	b.to = newSide(targetSide, b.cfg.To, cfg.OwnGroup)
	return b, nil
}

// openStarted is [open] for a step that only makes sense of what has been copied.
func openStarted(cfg Config) (*bridge, error) {
	if state, err := loadStarted(cfg.Dir); err != nil {
		return nil, err
	} else if err := state.knowsAll(cfg); err != nil {
		return nil, Misuse{err}
	}
	return open(cfg)
}

func loadStarted(dir string) (*checkpoint, error) {
	state, err := load(dir)
	if state == nil && err == nil {
		return nil, misuse("%s has no checkpoint; start tminus bridge run first, or name its directory with --data-dir",
			dir)
	}
	return state, err
}

func (b *bridge) close() {
	b.from.Close()
	b.to.Close()
}

// reconcile makes the configuration and the checkpoint agree, or says why they cannot.
func (b *bridge) reconcile() (err error) {
	s := b.state
	if err := b.reconcileEnd("from", &b.cfg.From, &s.From); err != nil {
		return err
	}
	if err := b.reconcileEnd("to", &b.cfg.To, &s.To); err != nil {
		return err
	}
	if s.Topics, err = merge("--topic", s.Topics, b.cfg.Topics, s); err != nil {
		return err
	}
	if s.Groups, err = merge("--group", s.Groups, b.cfg.Groups, s); err != nil {
		return err
	}
	for _, st := range s.streams() {
		if st.from == st.to && overlap(s.From.NameServers, s.To.NameServers) {
			return sameEnds(st.from)
		}
	}
	return nil
}

func (b *bridge) reconcileEnd(flag string, given *client.Endpoint, stored *end) error {
	if len(given.NameServers) == 0 {
		given.NameServers = stored.NameServers
	}
	switch given.Namespace = cmp.Or(given.Namespace, stored.Namespace); {
	case given.Namespace != stored.Namespace:
		return fmt.Errorf("%s belongs to a bridge whose --%s-namespace is %q, not %q; give this one its own --data-dir",
			b.cfg.Dir, flag, stored.Namespace, given.Namespace)
	case !overlap(given.NameServers, stored.NameServers) && !b.cfg.Adopt:
		return fmt.Errorf("%s belongs to a bridge %s %s, not %s; give this one its own --data-dir, or pass --adopt "+
			"if the same cluster has new addresses",
			b.cfg.Dir, flag, client.FormatAddrs(stored.NameServers), client.FormatAddrs(given.NameServers))
	}
	stored.NameServers = given.NameServers
	return nil
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}
