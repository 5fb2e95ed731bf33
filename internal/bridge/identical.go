package bridge

import (
	"context"
	"fmt"
	"slices"
)

// identicalEnds is the error of a bridge that would copy a topic onto itself.
type identicalEnds struct{ error }

func sameEnds(topic string) error {
	flag := "--topic"
	if isRetry(topic) {
		flag = "--group"
	}
	return identicalEnds{fmt.Errorf("the two ends are identical: %s would be copied onto itself; "+
		"name another cluster with --to, or rename it with %s OLD=NEW. "+
		"tminus in front of the source needs no bridge", topic, flag)}
}

// checkEnds sees through other names for the source, such as a proxy's: by the brokers'
// addresses, or else by a record that is the same in both, down to its place in the log.
// An empty topic gives nothing away, so a run also stops when it reads its own copy.
func (b *bridge) checkEnds(ctx context.Context, st stream, sources, targets []Queue) error {
	for _, q := range sources {
		twin := Queue{Topic: st.to, Broker: q.Broker, ID: q.ID}
		if !slices.Contains(targets, twin) {
			continue
		} else if st.from == st.to && b.from.MasterAddr(q.Broker) == b.to.MasterAddr(q.Broker) {
			return sameEnds(st.from)
		}
		end, err := b.from.MaxOffset(ctx, q)
		if err != nil {
			return err
		} else if end == 0 {
			continue
		}
		here, err := b.from.at(ctx, q, end-1)
		if err != nil {
			return err
		} else if here == nil {
			continue
		}
		there, err := b.to.at(ctx, twin, end-1)
		if there != nil && there.LogOffset == here.LogOffset && there.StoreTime == here.StoreTime &&
			there.via == here.via {
			return sameEnds(st.from)
		}
		return err
	}
	return nil
}
