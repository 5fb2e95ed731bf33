package auth

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tminus-mq/tminus/compat"
	"github.com/tminus-mq/tminus/internal/yamlfile"
)

var (
	plainWord    = regexp.MustCompile(`^[A-Za-z_-]{1,40}$`)
	quotedSecret = regexp.MustCompile(`(?i)secret[ _-]?key\s*[:=：]`)
)

// Parse reads a plain_acl.yml. An error names the line, and never quotes a secret. It is
// stricter than Apache, which reads a misspelt key or permission as a denial.
func Parse(text []byte) (*Accounts, error) {
	a := &Accounts{byKey: map[string]*account{}}
	var others []compat.Credentials
	err := yamlfile.Settings(text, func(key string, value *yaml.Node) error {
		switch key {
		case "globalWhiteRemoteAddresses":
			return addAddresses(&a.whitelist, value)
		case "accounts":
			return yamlfile.Items(value, func(item *yaml.Node) error {
				acc, err := parseAccount(item)
				if err != nil {
					return err
				} else if a.byKey[acc.AccessKey] != nil {
					return fmt.Errorf("access key %.80q has an account already; keep one", acc.AccessKey)
				}
				a.byKey[acc.AccessKey] = acc
				if acc.admin {
					a.signers = append(a.signers, acc.Credentials)
				} else {
					others = append(others, acc.Credentials)
				}
				return nil
			})
		case "dataVersion": // written by mqadmin
			return nil
		}
		return unknownKey(key, "accounts and globalWhiteRemoteAddresses")
	})
	switch {
	case err != nil && quotedSecret.MatchString(err.Error()):
		line, _, _ := strings.Cut(err.Error(), ":")
		return nil, fmt.Errorf(
			"%s: a secretKey has run into this value; "+
				"check the next line's indentation, and the space after its colon", line)
	case err != nil:
		return nil, err
	case len(a.byKey)+len(a.whitelist) == 0:
		return nil, errors.New("it has no accounts and no addresses, so nobody could connect; add an account")
	}
	if len(a.signers) > 0 {
		a.admin = a.signers[0]
	}
	a.signers = slices.Concat(a.signers, others)
	return a, nil
}

// unknownKey quotes only what looks like a key: "secretKey:abc: d" is one too, to YAML.
func unknownKey(key, known string) error {
	if plainWord.MatchString(key) {
		return fmt.Errorf("unknown key %q; the keys here are %s", key, known)
	}
	return fmt.Errorf("unknown key; the keys here are %s, each with a space after its colon", known)
}

func parseAccount(node *yaml.Node) (*account, error) {
	acc, secret := &account{}, ""
	err := yamlfile.Pairs(node, func(key string, value *yaml.Node) (err error) {
		switch key {
		case "accessKey":
			acc.AccessKey, err = yamlfile.Text(value)
		case "secretKey":
			secret, err = yamlfile.Text(value)
		case "whiteRemoteAddress":
			err = addAddresses(&acc.whitelist, value)
		case "sourceIps":
			err = addAddresses(&acc.sources, value)
		case "admin":
			if text, _ := yamlfile.Text(value); strings.EqualFold(text, "true") {
				acc.admin = true
			} else if !strings.EqualFold(text, "false") && value.Decode(&acc.admin) != nil { // YAML's yes and no
				err = fmt.Errorf("admin is %.20q, and must be true or false", text)
			}
		case "defaultTopicPerm":
			err = setDefault(&acc.topics, value)
		case "defaultGroupPerm":
			err = setDefault(&acc.groups, value)
		case "topicPerms":
			err = addGrants(&acc.topics, value)
		case "groupPerms":
			err = addGrants(&acc.groups, value)
		default:
			err = unknownKey(key, "accessKey, secretKey, whiteRemoteAddress, sourceIps, admin, "+
				"defaultTopicPerm, defaultGroupPerm, topicPerms and groupPerms")
		}
		return err
	})
	if acc.Secret = compat.NewSecret(secret); err == nil && (acc.AccessKey == "" || secret == "") {
		err = errors.New(
			"an account needs an accessKey and a secretKey; put quotes round one that starts with a symbol")
	}
	return acc, err
}

func addAddresses(w *addresses, node *yaml.Node) error {
	return yamlfile.Texts(node, func(text string) error {
		more, err := parseAddresses(text)
		*w = append(*w, more...)
		return err
	})
}

func setDefault(g *grants, node *yaml.Node) error {
	text, err := yamlfile.Text(node)
	if err == nil && text != "" {
		g.otherwise, err = parseRights(text)
	}
	return err
}

func addGrants(g *grants, node *yaml.Node) error {
	g.named = map[string]rights{}
	return yamlfile.Texts(node, func(text string) error {
		name, perm, ok := strings.Cut(text, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return fmt.Errorf("%.80q is not name=PERMISSION, like orders=PUB|SUB", text)
		}
		prefix, isPrefix := strings.CutSuffix(name, "*")
		if strings.Contains(prefix, "*") {
			return fmt.Errorf("%.80q has a * before its end; write a whole name, or a prefix like order*", name)
		}
		if isPrefix {
			g.prefixes = append(g.prefixes, prefix)
			slices.SortFunc(g.prefixes, func(a, b string) int { return len(b) - len(a) })
		}
		r, err := parseRights(perm)
		if old, twice := g.named[name]; err == nil && twice && old != r {
			return fmt.Errorf("%.80q is listed twice with different permissions; keep one, like %s=PUB|SUB", name, name)
		}
		g.named[name] = r
		return err
	})
}

func parseRights(text string) (rights, error) {
	switch strings.ToUpper(strings.Join(strings.Fields(text), "")) {
	case "DENY":
		return 0, nil
	case "PUB":
		return pub, nil
	case "SUB":
		return sub, nil
	case "PUB|SUB", "SUB|PUB", "ALL":
		return pub | sub, nil
	}
	return 0, fmt.Errorf("%.40q is not a permission; use PUB, SUB, PUB|SUB, ALL or DENY", text)
}
