package bridge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/client"
)

// Rename is a topic's or a group's name on each side. An empty To means the same
// name, or else the one that the checkpoint has.
type Rename struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// ParseRename reads "orders" or "orders=purchases".
func ParseRename(s string) (Rename, error) {
	from, to, renamed := strings.Cut(s, "=")
	r := Rename{From: strings.TrimSpace(from), To: strings.TrimSpace(to)}
	// Old clusters allow names that new ones do not, so the source's only has to be one word.
	if r.From == "" || len(r.From) > maxSourceName ||
		strings.ContainsFunc(r.From, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return Rename{}, fmt.Errorf(
			"%.130q is not a name; write NAME, or OLD=NEW to rename, in up to %d ASCII characters without spaces",
			s, maxSourceName)
	}
	if strings.HasPrefix(r.From, compat.RetryPrefix) || strings.HasPrefix(r.To, compat.RetryPrefix) {
		return Rename{}, fmt.Errorf("%.130q is a retry topic, which moves with its group; name that with --group", s)
	}
	if renamed {
		return r, checkName("the new name", r.To)
	}
	return r, nil
}

const maxSourceName = 255

func checkName(what, name string) error {
	if compat.CheckName(name) != nil {
		return fmt.Errorf("%s %.130q is not one that brokers take; use 1 to 127 ASCII letters, digits and %%|_-",
			what, name)
	}
	return nil
}

// merge adds the names that are new to those that are known.
func merge(flag string, known, given []Rename, c *checkpoint) ([]Rename, error) {
	for _, r := range given {
		r.From = c.From.bare(r.From)
		r.To = c.To.bare(r.To)
		if old, ok := find(known, r.From); ok {
			if r.To != "" && r.To != old.To {
				return nil, fmt.Errorf(
					"%s %s goes to %s, and cannot also go to %s; that needs a bridge with its own --data-dir",
					flag, r.From, old.To, r.To)
			}
			continue
		}
		r.To = cmp.Or(r.To, r.From)
		if err := checkName("on the target, "+flag, c.To.wire(r.To)); err != nil {
			return nil, fmt.Errorf("%w, and rename it with %s OLD=NEW", err, flag)
		}
		if i := slices.IndexFunc(known, func(other Rename) bool { return other.To == r.To }); i >= 0 {
			return nil, fmt.Errorf("%s %s and %s would both become %s; give each a name of its own",
				flag, known[i].From, r.From, r.To)
		}
		known = append(known, r)
	}
	return known, nil
}

func find(names []Rename, from string) (Rename, bool) {
	if i := slices.IndexFunc(names, func(r Rename) bool { return r.From == from }); i >= 0 {
		return names[i], true
	}
	return Rename{}, false
}

func (c *checkpoint) knowsAll(cfg Config) error {
	for _, list := range []struct {
		flag         string
		known, given []Rename
	}{{"--topic", c.Topics, cfg.Topics}, {"--group", c.Groups, cfg.Groups}} {
		for _, r := range list.given {
			if _, ok := find(list.known, c.From.bare(r.From)); ok {
				continue
			}
			i := slices.IndexFunc(list.known, func(known Rename) bool { return known.To == c.To.bare(r.From) })
			if i >= 0 {
				return fmt.Errorf("%s is the name on the target; use the source's, %s %s",
					r.From, list.flag, list.known[i].From)
			}
			return fmt.Errorf("the bridge in %s does not carry %s; restart tminus bridge run with %s %s",
				cfg.Dir, r.From, list.flag, r.From)
		}
	}
	return nil
}

func (e end) bare(name string) string { return client.Endpoint{Namespace: e.Namespace}.Bare(name) }
func (e end) wire(name string) string {
	return client.Endpoint{Namespace: e.Namespace}.Qualified(name)
}

// targetTopic returns the target's name for a source topic, whether or not it is copied:
// a group's retries may be of any topic that it consumes.
func (c *checkpoint) targetTopic(name string) string {
	name = c.From.bare(name)
	if r, ok := find(c.Topics, name); ok {
		name = r.To
	} else if group, ok := strings.CutPrefix(name, compat.RetryPrefix); ok {
		if r, ok := find(c.Groups, group); ok {
			name = compat.RetryPrefix + r.To
		}
	}
	return c.To.wire(name)
}

// stream is a topic that is copied, under its names on the wire.
type stream struct {
	from, to string
	groups   []Rename // those that may consume it
}

func isRetry(topic string) bool { return strings.HasPrefix(topic, compat.RetryPrefix) }

// streams returns the topics, and then the groups' retry topics.
func (c *checkpoint) streams() []stream {
	var all []stream
	for _, t := range c.Topics {
		all = append(all, stream{c.From.wire(t.From), c.To.wire(t.To), c.Groups})
	}
	for _, g := range c.Groups {
		all = append(all,
			stream{c.From.wire(compat.RetryPrefix + g.From), c.To.wire(compat.RetryPrefix + g.To), []Rename{g}})
	}
	return all
}

// isChosen reports whether a name is among those given, or none is given.
func (e end) isChosen(given []Rename, name string) bool {
	return len(given) == 0 || slices.ContainsFunc(given, func(r Rename) bool { return e.bare(r.From) == name })
}

// chosen returns the streams that the configuration names, or all where it names none.
func (b *bridge) chosen() []stream {
	return slices.DeleteFunc(b.state.streams(), func(st stream) bool {
		from := b.state.From
		if isRetry(st.from) {
			return !from.isChosen(b.cfg.Groups, st.groups[0].From)
		}
		return !from.isChosen(b.cfg.Topics, from.bare(st.from))
	})
}
