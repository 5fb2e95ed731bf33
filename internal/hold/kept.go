package hold

import "github.com/tminus-mq/tminus/codec"

// A transaction that no broker coordinates
//
// ONS HTTP names no producer group, and has its check-backs fetched by a poll. So its half is "kept": it
// takes the first two steps of half.go, but goes to the staging topic as a plain message, which the
// reader of commits passes over. Whoever learns of the commit calls [Service.Commit] with its body.

// propertyKept marks such a message.
const propertyKept = "TMINUS_UNDECIDED"

// InspectKept is [Service.Inspect] for a half that is to be kept. It returns a ticket even with no delay.
func (s *Service) InspectKept(half *codec.Send) (*Ticket, error) { return s.inspect(half, true) }

func makePlain(staged *codec.Send) {
	staged.SysFlag = 0
	staged.Properties.Delete(codec.PropertyTransaction, codec.PropertyProducerGroup, codec.PropertyImmunity)
	staged.Properties.Set(propertyKept, "true")
}

func isKept(record *codec.Record) bool { return record.Properties.Get(propertyKept) != "" }

// Unstage is the function [Unstage].
func (*Service) Unstage(half *codec.Record) int64 { return int64(Unstage(half)) }
