"""Seeded random expressions: mostly well typed, with some unknown, marked, null or wrong operands.

A form names the kinds of its operands in angle brackets. Unknowns all come from `timestamp()`,
which is unknown in a plan, so an expression needs nothing around it.
"""

import random
import re

UNTYPED = "jsondecode(timestamp())"
MAYBE = f"tobool({UNTYPED})"


def forms(text):
    return re.split(r" ;; |\s*\n\s*", text.strip())


LEAVES = {
    "S": forms(r"""
        "" ;; "a" ;; "b" ;; "ab" ;; "a b,c" ;; "1" ;; "10" ;; "-2.5" ;; "true" ;; "k" ;; "x-"
        " Hi\n" ;; "é" ;; "e\u0301ß" ;; "\U0001F1EB\U0001F1F7!" ;; "<&\"\\>" ;; "a/b/../c.d/"
    """),
    "N": forms("0 ;; 1 ;; 2 ;; 3 ;; 7 ;; -1 ;; -3 ;; 0.5 ;; 0.1 ;; -2.75 ;; 255 ;; 1e21 ;; 1e-7"),
    "I": forms("0 ;; 0 ;; 1 ;; 1 ;; 2 ;; 3 ;; -1"),
    "B": ["true", "false"],
    "L": forms(
        '[] ;; ["a", "b"] ;; [1, 2, 3] ;; tolist(["b", "a", "b"]) ;; toset([2, 1]) ;; [true]'
    ),
    "M": forms('{} ;; {a = 1} ;; {a = "x", b = "y"} ;; tomap({a = 1, k = 2}) ;; {a = [1], b = {}}'),
    "F": forms("""
        "%s" ;; "%v" ;; "%d" ;; "x-%s" ;; "%5.2f" ;; "%#v" ;; "%q" ;; "%08.3e" ;; "%-6s|" ;; "%t"
        "%g" ;; "%.3G" ;; "%+05d" ;; "%#x" ;; "%[1]v%[1]s" ;; "%.0f" ;; "%-07.1f" ;; "% d%%"
    """),
    "R": forms(r"""
        "a" ;; "[a-z]+" ;; "(.)(b)?" ;; "(?P<x>\\w)" ;; "" ;; "^|$" ;; "\\d*" ;; "(?i)h." ;; "\\b"
    """),
    "C": forms('"10.0.0.0/16" ;; "192.168.1.77/30" ;; "fd00:1::/56" ;; "8.0.0.0/5"'),
    "T": forms('"2031-01-31T23:59:59Z" ;; "2032-02-29T00:00:00.5-03:30"'),
}
UNKNOWNS = {
    "S": ["timestamp()", f"tostring({UNTYPED})", '"ab-${timestamp()}"'],
    "N": [f"tonumber({UNTYPED})", "length(timestamp())", f"({MAYBE} ? 1 : 3)"],
    "B": [MAYBE, '(timestamp() == "")'],
    "L": ['split(",", timestamp())', f"({MAYBE} ? [1] : [2])", 'toset([timestamp(), "a"])'],
    "M": [f"({MAYBE} ? {{a = 1}} : {{a = 2}})", f"({MAYBE} ? {{a = 1}} : {{}})"],
}
NULLS = {"S": "tostring(null)", "N": "tonumber(null)", "L": "(true ? null : tolist([1]))"}
SHARED = forms("""
    (<B> ? <=> : <=>) ;; (<B> ? <=> : <=>) ;; try(<=>, <=>) ;; coalesce(<=>, <=>) ;; [<=>, <A>][<I>]
    {a = <=>, b = <A>}[<S>] ;; {a = <=>}.a ;; lookup(<M>, <S>, <=>) ;; one([<=>]) ;; "${<=>}"
    element([<=>, <=>], <I>) ;; nonsensitive(<=>) ;; tolist([<=>, <=>])[<I>]
""")
FORMS = {
    "S": forms("""
        "<${<S>}-${<N>}>" ;; "%{ if <B> }y${<S>}%{ else }n%{ endif }" ;; "a ${~ <S> ~} b"
        "%{ for k, v in <L> }${k}=${v};%{ endfor }" ;; upper(<S>) ;; lower(<S>) ;; title(<S>)
        strrev(<S>) ;; chomp(<S>) ;; trimspace(<S>) ;; trim(<S>, <S>) ;; trimprefix(<S>, <S>)
        trimsuffix(<S>, <S>) ;; substr(<S>, <I>, <I>) ;; indent(<I>, <S>) ;; join(<S>, <L>)
        replace(<S>, <S>, <S>) ;; replace(<S>, "/${<R>}/", "[$1$x]") ;; format(<F>, <A>)
        format(<F>, <N>) ;; format(<F>, <N>) ;; tostring(<A>) ;; jsonencode(<A>) ;; yamlencode(<A>)
        base64encode(<S>) ;; base64decode(base64encode(<S>)) ;; base64gzip(<S>) ;; urlencode(<S>)
        urldecode(<S>) ;; md5(<S>) ;; basename(<S>) ;; dirname(<S>) ;; cidrhost(<C>, <I>)
        cidrsubnet(<C>, abs(<I>), abs(<I>)) ;; cidrnetmask(<C>)
        timeadd(<T>, "${<N>}h") ;; <L>[<I>]
        formatdate("EEE D MMM YY H:mm aa ZZZ", <T>) ;; textencodebase64(<S>, "UTF-16LE")
        uuidv5("dns", <S>) ;; templatestring("$${a}.", {a = <A>}) ;; <M>.a ;; <M>[<S>] ;; one(<L>)
    """),
    "N": forms("""
        (<N> + <N>) ;; (<N> - <N>) ;; (<N> * <N>)
        (<N> / <N>) ;; (<N> % <N>) ;; (-<N>) ;; abs(<N>)
        ceil(<N>) ;; floor(<N>) ;; max(<N>, <N>) ;; min(<L>...) ;; signum(<N>) ;; sum(<L>)
        length(<A>) ;; length(<L>) ;; tonumber(<A>) ;; parseint(<S>, 16) ;; index(<L>, <A>)
        timecmp(<T>, <T>) ;; tonumber(tostring(pow(<N>, <N>))) ;; ceil(log(<N>, <N>))
        tonumber(tostring(length(<L>) / length(<S>)))
        (pow(<N>, <I>) * <N>) ;; (<N> - log(<N>, 2))
    """),
    "B": forms("""
        (<B> && <B>) ;; (<B> || <B>) ;; (!<B>) ;; (<A> == <A>) ;; (<S> != <S>) ;; (<L> == <L>)
        (<M> == <M>) ;; (<N> == <N>) ;; (<A> != null) ;; (<N> < <N>) ;; (<N> >= <N>) ;; (<N> <= <I>)
        (length(<L>) > 0) ;; can(<A>) ;; contains(<L>, <A>) ;; contains(<L>, <S>) ;; tobool(<A>)
        alltrue([<B>, <B>]) ;; anytrue([<B>, <B>]) ;; startswith(<S>, <S>) ;; endswith(<S>, <S>)
        strcontains(<S>, <S>) ;; issensitive(<A>) ;; cidrcontains(<C>, <C>)
    """),
    "L": forms("""
        [<A>, <A>] ;; [<S>, <S>] ;; [<L>, <L>] ;; [<M>, <M>] ;; tolist(<L>) ;; toset(<L>) ;; <A>[*]
        tolist([<M>, <M>]) ;; toset([<L>, <L>]) ;; toset([<M>, <M>]) ;; [<M>, <M>][*].a ;; <L>.*.a
        [for v in <L> : [v, <A>] if <B>] ;; [for k, v in <M> : k if v != <A>] ;; concat(<L>, <L>)
        flatten([<L>, <A>]) ;; compact(<L>) ;; distinct(<L>) ;; sort(<L>) ;; reverse(<L>)
        slice(<L>, <I>, <I>) ;; chunklist(<L>, <I>) ;; coalescelist(<L>, <L>) ;; keys(<M>)
        values(<M>) ;; split(<S>, <S>)
        range(<I>, <I>) ;; range(0, <I>, 0.3) ;; regexall(<R>, <S>)
        regex(<R>, <S>) ;; formatlist("%v.%v", <L>, <A>)
        setunion(<L>, <L>) ;; setproduct(<L>, <L>)
        setintersection(<L>, <L>) ;; setsubtract(<L>, <L>) ;; matchkeys(<L>, <L>, <L>)
        cidrsubnets(<C>, <I>, 2, <I>) ;; csvdecode("a,b\\n${<S>},1")
    """),
    "M": forms("""
        {a = <A>, b = <A>} ;; {(<S>) = <A>} ;; {a = <M>, b = <M>} ;; tomap(<M>) ;; merge(<M>, <M>)
        tomap({a = <L>, b = <L>}) ;; tomap({a = <M>, b = <M>}) ;; zipmap(<L>, <L>) ;; merge(<L>...)
        {for k, v in <L> : v => k} ;; {for k, v in <M> : <S> => v... if <B>} ;; transpose({a = <L>})
        jsondecode(jsonencode(<M>)) ;; yamldecode(yamlencode(<M>)) ;; ephemeralasnull(<M>)
    """),
}


class Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)

    def any(self, depth):
        return self._formed(self._random.choice("SSNBLLM"), self._random.randint(1, depth))

    def _formed(self, kind, depth):
        form = self._random.choice(SHARED if self._random.random() < 0.2 else FORMS[kind])

        def operand(match):
            return self._operand(kind if match[1] == "=" else match[1], depth - 1)

        return re.sub("<([A-Z=])>", operand, form)

    def _operand(self, kind, depth):
        chance = self._random.random
        if kind == "A" or chance() < 0.03:
            kind = self._random.choice("SNBLM")
        general = {"I": "N", "F": "S", "R": "S", "C": "S", "T": "S"}.get(kind, kind)
        if chance() < 0.08:
            return f"sensitive({self._operand(kind, depth)})"
        if chance() < 0.1:
            return self._random.choice([*UNKNOWNS[general], UNTYPED])
        if chance() < 0.03:
            return self._random.choice(["null", NULLS.get(general, "null")])
        if depth and kind in FORMS and chance() < 0.75:
            return self._formed(kind, depth)
        return (
            f"({leaf})" if (leaf := self._random.choice(LEAVES[kind]))[0] in "-0123456789" else leaf
        )
