package compat

// The properties that ask for a delay, besides [codec.PropertyDelayLevel].
const (
	PropertyDelaySeconds     = "TIMER_DELAY_SEC"
	PropertyDelayMillis      = "TIMER_DELAY_MS"
	PropertyDeliverAt        = "TIMER_DELIVER_MS"
	PropertyStartDeliverTime = "__STARTDELIVERTIME"
)

// The properties that tminus adds to what it releases.
const (
	// PropertyID is the msgId that the producer was given.
	PropertyID = "TMINUS_ID"
	// PropertyLevel is the level of the lane that the message waited in.
	PropertyLevel = "TMINUS_LEVEL"
	// PropertyDue is when the message was due, in epoch milliseconds, however the delay was asked for.
	PropertyDue = "TMINUS_DUE"
	// PropertyBorn is the born time of a message that went in a batch, which has only one.
	PropertyBorn = "TMINUS_BORN"
)
