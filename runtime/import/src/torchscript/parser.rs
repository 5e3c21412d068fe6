//! Parses one statement. There are no infix operators: `a + b` is printed as `torch.add(a, b)`.

use super::code::{Expression, Parameter, Statement};
use super::tokens::Token;
use super::value::Value;

/// PyTorch starts a new statement for anything longer than a line.
const MAX_NESTING: usize = 50;

pub fn parse<'a>(tokens: &[Token<'a>]) -> Option<Statement<'a>> {
    let mut parser = Parser { rest: tokens, depth: 0 };
    parser.statement().filter(|_| parser.rest.is_empty())
}

struct Parser<'t, 'a> {
    rest: &'t [Token<'a>],
    depth: usize,
}

impl<'a> Parser<'_, 'a> {
    fn next(&mut self) -> Option<Token<'a>> {
        self.rest.split_off_first().copied()
    }

    fn takes(&mut self, mark: u8) -> bool {
        matches!(self.rest, [Token::Mark(own), ..] if *own == mark) && self.next().is_some()
    }

    fn expect(&mut self, mark: u8) -> Option<()> {
        self.takes(mark).then_some(())
    }

    fn word(&mut self) -> Option<&'a str> {
        if let Token::Word(word) = self.next()? { Some(word) } else { None }
    }

    fn statement(&mut self) -> Option<Statement<'a>> {
        use Token::{Mark, Word};
        let whole = self.rest;
        let header = match self.word() {
            Some("pass") => return Some(Statement::Pass),
            Some("return") => return Some(Statement::Return(self.tuple()?)),
            Some("if") => Statement::If(self.expression()?),
            Some("else") => Statement::Else,
            Some("while") => Statement::While(self.expression()?),
            Some("with") => Statement::With(self.expression()?),
            Some("for") => {
                let counter = self.word()?;
                self.rest = self.rest.strip_prefix(&[Word("in"), Word("range")])?;
                Statement::For(counter, self.expression()?)
            }
            Some("class") => match *std::mem::take(&mut self.rest) {
                [Word(name), Mark(b':')] => return Some(Statement::Class(name, "")),
                [Word(name), _, Word(base), _, _] => return Some(Statement::Class(name, base)),
                _ => return None,
            },
            Some("def") => return self.function(),
            _ => {
                self.rest = whole;
                let first = self.tuple()?;
                if self.takes(b':') {
                    self.expression()?;
                    return self
                        .takes(b'=')
                        .then(|| Some(Statement::Assign(first, self.tuple()?)))?;
                }
                return Some(match self.takes(b'=') {
                    true => Statement::Assign(first, self.tuple()?),
                    false => Statement::Evaluate(first),
                });
            }
        };
        self.takes(b':').then_some(header)
    }

    fn function(&mut self) -> Option<Statement<'a>> {
        let (name, mut parameters) = (self.word()?, Vec::new());
        self.expect(b'(')?;
        while !self.takes(b')') {
            let name = self.word()?;
            self.expect(b':')?;
            let is_dict = self.rest.first() == Some(&Token::Word("Dict"));
            self.expression()?;
            let default = if self.takes(b'=') { Some(self.expression()?) } else { None };
            parameters.push(Parameter { name, is_dict, default });
            self.takes(b',');
        }
        // The type of its result.
        self.rest = &[];
        Some(Statement::Function(name, parameters))
    }

    /// One expression, or several with commas and no brackets.
    fn tuple(&mut self) -> Option<Expression<'a>> {
        let mut items = vec![self.expression()?];
        if self.rest.first() != Some(&Token::Mark(b',')) {
            return items.pop();
        }
        while self.takes(b',') && !matches!(self.rest, [] | [Token::Mark(b'=' | b')'), ..]) {
            items.push(self.expression()?);
        }
        Some(Expression::List(items))
    }

    fn items(&mut self, closing: u8) -> Option<Vec<Expression<'a>>> {
        let mut items = Vec::new();
        while !self.takes(closing) {
            if !items.is_empty() {
                self.expect(if closing == b'}' && items.len() % 2 == 1 { b':' } else { b',' })?;
            }
            items.push(match *self.rest {
                [Token::Mark(mark), ..] if mark == closing => continue,
                [Token::Word(name), Token::Mark(b'='), ..] => {
                    self.rest = &self.rest[2..];
                    Expression::Keyword(name, self.expression()?.into())
                }
                _ => self.expression()?,
            });
        }
        Some(items)
    }

    fn expression(&mut self) -> Option<Expression<'a>> {
        let outer = self.depth;
        self.deepen()?;
        let mut expression = self.atom()?;
        loop {
            expression = if self.takes(b'.') {
                Expression::Attribute(expression.into(), self.word()?)
            } else if self.takes(b'(') {
                Expression::Call(expression.into(), self.items(b')')?)
            } else if self.takes(b'[') {
                Expression::Index(expression.into(), self.items(b']')?)
            } else {
                self.depth = outer;
                return Some(expression);
            };
            self.deepen()?;
        }
    }

    fn deepen(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_NESTING).then_some(())
    }

    fn atom(&mut self) -> Option<Expression<'a>> {
        let sign: i8 = if self.takes(b'-') { -1 } else { 1 };
        Some(Expression::Literal(match self.next()? {
            Token::Int(int) => Value::Int(i64::from(sign) * int),
            Token::Float(float) => Value::Float(f64::from(sign) * float),
            Token::Word("inf") => Value::Float(f64::from(sign) * f64::INFINITY),
            _ if sign < 0 => return None,
            Token::Word("None") => Value::None,
            Token::Word(word @ ("True" | "False")) => Value::Bool(word == "True"),
            Token::Text(text) => Value::Text(text),
            Token::Path(path) => Value::Path(path),
            Token::Word(word) => return Some(Expression::Word(word)),
            Token::Mark(b'[') => return self.items(b']').map(Expression::List),
            Token::Mark(b'{') => {
                return self.items(b'}').filter(|all| all.len() % 2 == 0).map(Expression::Dict);
            }
            Token::Mark(b'(') if self.takes(b')') => return Some(Expression::List(Vec::new())),
            Token::Mark(b'(') => return self.tuple().filter(|_| self.takes(b')')),
            Token::Mark(_) => return None,
        }))
    }
}
