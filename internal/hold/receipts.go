package hold

import (
	"context"
	"fmt"
	"slices"

	"github.com/tminus-mq/tminus/delay"
)

// receiptSpan is how many entries of an export one receipt covers, at a bit each.
const receiptSpan = 4096

func (c *candidate) receiptName() string { return fmt.Sprintf("%s/%d", c.Export, c.Number/receiptSpan) }

// restoreOnce stores entries in the same write as the bits that say so. Whatever fails, and
// whoever else imports the same file, none is then held a second time after its delivery.
func (s *Service) restoreOnce(ctx context.Context, shard int, entries []candidate, again bool, done *Imported) (err error) {
	for len(entries) > 0 {
		r := delay.Receipt{Name: entries[0].receiptName()}
		if r.Old, err = s.cfg.Shards[shard].Receipt(ctx, r.Name); err != nil {
			return err
		}
		r.New = slices.Clone(r.Old)
		var counted Imported
		var fresh []delay.Message
		n := 0
		for ; n < len(entries) && entries[n].receiptName() == r.Name; n++ {
			c := &entries[n]
			at, bit := int(c.Number%receiptSpan/8), byte(1)<<(c.Number%8)
			r.New = append(r.New, make([]byte, max(at+1-len(r.New), 0))...)
			switch before := r.New[at]&bit != 0; {
			case c.held:
				counted.Held++
			case before && !again:
				counted.Gone++
			default:
				fresh = append(fresh, c.message)
				counted.Added++
			}
			r.New[at] |= bit
		}
		if stored, err := s.schedulers[shard].Restore(ctx, fresh, r); err != nil {
			return err
		} else if stored {
			entries = entries[n:]
			done.add(counted)
		}
	}
	return nil
}
