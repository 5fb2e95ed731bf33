// Package faults checks tminus's promises while its parts fail.
//
// A scenario runs real processes under a steady flow of delayed sends and cancels,
// strikes them with faults, and keeps a history of what producers were told and
// what the broker stored. The history must show that nothing acknowledged was lost,
// nothing was early, nothing cancelled was delivered unless the answer warned of it,
// repeats stayed within what was in flight, first deliveries kept their lane's order,
// and a hung broker's messages were rerouted in time. What was in flight is known from
// a journal that each replica keeps of its claims and settlements.
//
// Some scenarios also set, replace and cancel named timers, with retries and in transactions. A name must
// never have two timers, a confirmed cancel or a rollback must never be delivered, and no commit may be lost.
//
// Others consume over gRPC and ONS HTTP. Every message must be acknowledged or dead-lettered, none may go to
// two consumers within its invisible time, and in an ordered group none may overtake another of its key.
//
// `make integration` runs a few short scenarios. The commit decides which, and their seed.
// `make faults` runs all of them on a fresh seed. TMINUS_FAULT_SEED repeats a run's choices of
// faults, victims, pauses and traffic; it cannot repeat how the processes were scheduled.
package faults
