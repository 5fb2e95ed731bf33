package flagvalue

import (
	"slices"

	"github.com/spf13/pflag"
)

const formerNames = "former names"

// Formerly makes a flag answer to a name that it had in an earlier release. Help shows only the present one.
func Formerly(fs *pflag.FlagSet, name, former string) {
	f := fs.Lookup(name)
	if f.Annotations == nil {
		f.Annotations = map[string][]string{}
	}
	f.Annotations[formerNames] = append(f.Annotations[formerNames], former)
	others := fs.GetNormalizeFunc()
	fs.SetNormalizeFunc(func(fs *pflag.FlagSet, given string) pflag.NormalizedName {
		if given == former {
			given = name
		}
		return others(fs, given)
	})
}

// Names returns a flag's name, and then its former ones.
func Names(f *pflag.Flag) []string {
	return slices.Concat([]string{f.Name}, f.Annotations[formerNames])
}
