package pending

import (
	"context"
	"slices"
	"strconv"

	"github.com/tminus-mq/tminus/delay"
	"github.com/tminus-mq/tminus/internal/adminapi"
	"github.com/tminus-mq/tminus/internal/hold"
)

// receiptSpan is how many entries of an export one receipt covers, at a bit each.
const receiptSpan = 4096

func (c *candidate) receiptName() string {
	return c.Export + "/" + strconv.FormatInt(c.Number/receiptSpan, 10)
}

// receiptBit returns the byte of the receipt that has the entry's bit, and that bit.
func (c *candidate) receiptBit() (int, byte) {
	return int(c.Number % receiptSpan / 8), 1 << (c.Number % 8)
}

func (c *candidate) isIn(receipt []byte) bool {
	at, bit := c.receiptBit()
	return at < len(receipt) && receipt[at]&bit != 0
}

// addTo sets the entry's bit, in place if the receipt is long enough.
func (c *candidate) addTo(receipt []byte) []byte {
	at, bit := c.receiptBit()
	receipt = append(receipt, make([]byte, max(at+1-len(receipt), 0))...)
	receipt[at] |= bit
	return receipt
}

// receipts has, for each name, the receipt of each shard.
type receipts map[string][][]byte

// allReceipts reads those that cover the entries. It asks every shard, because an import with
// other options may have put an entry in any of them.
func (s *Service) allReceipts(ctx context.Context, entries []candidate) (receipts, error) {
	all := receipts{}
	for i := range entries {
		name := entries[i].receiptName()
		if all[name] != nil {
			continue
		}
		byShard, err := s.Schedule.Receipts(ctx, name)
		if err != nil {
			return nil, err
		}
		all[name] = byShard
	}
	return all, nil
}

// restoreOnce stores entries in the same write as the bits that say so. Whatever fails, and
// whoever else imports the same file, none is then held a second time after its delivery.
func (s *Service) restoreOnce(
	ctx context.Context, shard int, entries []candidate, earlier receipts, again bool,
) (done adminapi.Imported, err error) {
	latest := map[string][]byte{} // this shard's receipts
	for name, byShard := range earlier {
		latest[name] = byShard[shard]
	}
	for len(entries) > 0 {
		r := delay.Receipt{Name: entries[0].receiptName()}
		r.Old = latest[r.Name]
		r.New = slices.Clone(r.Old)
		var counted adminapi.Imported
		most := hold.OneWrite(len(entries), func(i int) int { return len(entries[i].message.Payload) })
		fresh := make([]delay.Message, 0, most)
		n := 0
		for ; n < most && entries[n].receiptName() == r.Name; n++ {
			c := &entries[n]
			before := c.isIn(r.New) || slices.ContainsFunc(earlier[r.Name], c.isIn)
			switch {
			case c.held:
				counted.Held++
			case before && !again:
				counted.Gone++
			default:
				fresh = append(fresh, c.message)
				counted.Imported++
			}
			r.New = c.addTo(r.New)
		}
		passed, stored, err := s.Schedule.Restore(ctx, shard, fresh, r, again)
		if err != nil {
			return done, err
		}
		if stored {
			entries = entries[n:]
			done.Add(counted)
			done.Add(adminapi.Imported{Imported: -passed.Held - passed.Gone, Held: passed.Held, Gone: passed.Gone})
			latest[r.Name] = r.New
			continue
		}
		byShard, err := s.Schedule.Receipts(ctx, r.Name) // another import has changed it
		if err != nil {
			return done, err
		}
		latest[r.Name] = byShard[shard]
	}
	return done, nil
}
