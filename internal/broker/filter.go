package broker

import (
	"slices"
	"strings"

	"github.com/tminus-mq/tminus/internal/broker/sql92"
	"github.com/tminus-mq/tminus/internal/broker/storage"
	"github.com/tminus-mq/tminus/internal/wire"
)

const (
	typeTag   = "TAG"
	typeSQL92 = "SQL92"

	maxCachedFilters = 64
)

// filter is a compiled subscription.
type filter struct {
	tags []string
	// selection has only its judges set.
	selection storage.Selection
}

var everything = &filter{}

// compileFilter reads an expression. rocketmq-client-go may leave its kind empty.
func compileFilter(kind, expression string) (*filter, error) {
	switch {
	case kind == typeSQL92:
		f, err := sql92.Compile(expression)
		if err != nil {
			return nil, refuse(wire.BadSubscription, "%v", err)
		}
		return &filter{selection: storage.Selection{Properties: f.Match}}, nil
	case kind != typeTag && kind != "":
		return nil, refuse(wire.BadSubscription, "the filter's type is %.40q; it must be %s or %s", kind, typeTag,
			typeSQL92)
	case expression == "" || expression == "*":
		return everything, nil
	case len(expression) > sql92.MaxLength:
		return nil, refuse(wire.BadSubscription, "the tag filter has %d bytes, and the limit is %d; shorten it",
			len(expression), sql92.MaxLength)
	case strings.ReplaceAll(expression, "||", "") == "":
		return nil, refuse(wire.BadSubscription, `the tag filter %.40q names no tag; write * or "a || b"`, expression)
	}
	// The client's own hashes are not used: Go's are wrong for tags outside ASCII.
	f, hashes := &filter{}, map[uint64]bool{}
	for tag := range strings.SplitSeq(expression, "||") {
		tag = strings.TrimFunc(tag, func(r rune) bool { return r <= ' ' })
		if tag != "" {
			f.tags = append(f.tags, tag)
			hashes[storage.TagHash(tag)] = true
		}
	}
	slices.Sort(f.tags)
	f.tags = slices.Compact(f.tags)
	f.selection.Tag = func(hash uint64) bool { return hashes[hash] }
	return f, nil
}

// filterCache spares pulls that bring their own expression from compiling it each time.
type filterCache map[[2]string]*filter

func (c *filterCache) compile(kind, expression string) (*filter, error) {
	if f, ok := (*c)[[2]string{kind, expression}]; ok {
		return f, nil
	}
	kind = strings.Clone(kind)
	expression = strings.Clone(expression)
	f, err := compileFilter(kind, expression)
	if err != nil {
		return nil, err
	}
	if *c == nil || len(*c) >= maxCachedFilters {
		*c = filterCache{}
	}
	(*c)[[2]string{kind, expression}] = f
	return f, nil
}

// checkFilter serves CHECK_CLIENT_CONFIG (46), by which a Java consumer learns at
// its start that its SQL is wrong.
func (*Broker) checkFilter(r *request) error {
	var body struct {
		Subscription wire.Subscription `json:"subscriptionData"`
	}
	if len(r.Body) > 0 {
		if err := decodeBody(r, &body); err != nil {
			return err
		}
	}
	if _, err := compileFilter(body.Subscription.Kind, body.Subscription.Expression); err != nil {
		return err
	}
	return r.ok()
}
