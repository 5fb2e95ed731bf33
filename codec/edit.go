package codec

// VisitValues calls visit for each string, number and boolean in a JSON body. path is the keys
// that lead to the value, outermost first, and is valid only during the call. Compare keys with
// [SameKey]. It understands fastjson's object keys, and looks inside them too.
func VisitValues(body []byte, visit func(path []string, value string)) error {
	s := newScanner(body)
	s.walk(nil, func(path []string, v span) {
		if !s.isNull(v) {
			visit(path, string(s.text(v)))
		}
	})
	return s.finish()
}

// EditStrings returns a JSON body in which each string value has gone through edit,
// with the key that it stands under. It understands fastjson's object keys, and looks
// inside them too. Every other byte stays.
func EditStrings(body []byte, edit func(key, value string) string) ([]byte, error) {
	s := newScanner(body)
	var out []byte
	done := 0
	s.walk([]string{""}, func(path []string, v span) {
		if !v.quoted {
			return
		}
		value := string(s.text(v))
		if edited := edit(path[len(path)-1], value); edited != value {
			out = appendQuoted(append(out, body[done:v.start-1]...), edited)
			done = v.end + 1
		}
	})
	if err := s.finish(); err != nil || done == 0 {
		return body, err
	}
	return append(out, body[done:]...), nil
}

// walk consumes one value, and visits all that is in it but objects and arrays.
func (s *scanner) walk(path []string, visit func(path []string, v span)) {
	switch s.peek() {
	case '{':
		for ok := s.open('{', '}'); ok; ok = s.more('}') {
			key := ""
			if s.peek() == '{' {
				s.walk(path, visit)
			} else {
				key = string(s.text(s.value()))
			}
			if !s.take(':') {
				s.fail("':'")
			}
			s.walk(append(path, key), visit)
		}
	case '[':
		s.array(func() { s.walk(path, visit) })
	default:
		if v := s.value(); s.err == nil {
			visit(path, v)
		}
	}
}

// SameKey reports whether a 4.x broker takes a JSON key for the member called name. Its fastjson
// ignores case, "_" and "-", so "GroupName" and "group_name" are both "groupName".
func SameKey(key, name string) bool { return sameKey(key, name) }

func sameKey[T string | []byte](key T, name string) bool {
	matched := 0
	for i := range len(key) {
		if key[i] == '_' || key[i] == '-' {
			continue
		}
		if matched == len(name) || lower(key[i]) != lower(name[matched]) {
			return false
		}
		matched++
	}
	return matched == len(name)
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
