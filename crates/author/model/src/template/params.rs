//! Reads declarations and arguments, and binds them to final, checked values.

use std::sync::Arc;

use indexmap::IndexMap;
use regex::Regex;
use serde::Serialize;
use serde_json::Value as Json;

use super::placeholder::{Values, first_use, is_name_character};
use crate::report::{Problem, Problems};
use crate::tree::shape::Shape::{self, Any, List, OneOf, Record, Text, Word};
use crate::tree::shape::{check_keys, flag, listing, optional, required, without_point};
use crate::tree::{Data, Fill, Given, Literal, Value, yaml};

pub(crate) const PARAMETERS: Shape = List(&Record(&[
    required("name", Word),
    optional("value", Any),
    optional("type", OneOf(&["string", "integer", "number", "boolean", "array", "object"])),
    optional("description", Text),
    optional("enum", List(&Any)),
    optional("pattern", Text),
    optional("minimum", Any),
    optional("maximum", Any),
]));

/// Returns the list of parameters, from whichever of its three possible fields is used.
pub(crate) fn list(spec: &Value, function_spec: Option<&Value>, problems: &mut Problems) -> Option<Value> {
    let mut within = |holder: Option<&Value>, key| {
        let holder = check_keys(holder?, &[optional(key, Any)], problems);
        if holder.is_invalid() { Some(holder) } else { holder.get(key).cloned() }
    };
    let input = function_spec.and_then(|spec| spec.get("input"));
    let lists =
        [spec.get("params").cloned(), within(spec.get("inputs"), "parameters"), within(input, "params")];
    let mut lists = lists.into_iter().flatten();
    let first = lists.next()?;
    let Some(second) = lists.next() else { return Some(first) };
    let problem =
        Problem::error(&second, "parameters are listed in two places").label(&first, "the other list");
    Some(problems.reject(&second, problem.help("move them all to `spec.params`")))
}

/// The items of a list of parameters, by name.
#[derive(Default)]
struct Listed {
    items: IndexMap<Arc<str>, Value>,
    /// Whether some item has no readable name, in which case a name that seems absent may not be.
    is_partial: bool,
}

impl Listed {
    fn read(list: Option<&Value>, problems: &mut Problems) -> Self {
        let Some(list) = list else { return Self::default() };
        let list = if list.is_map() {
            let problem = Problem::mismatch(list, "a list")
                .help("write each parameter as `- {name: NAME, value: VALUE}`");
            problems.reject(list, problem)
        } else {
            PARAMETERS.conform(list, problems)
        };
        let mut listed = Self { is_partial: list.is_invalid(), ..Self::default() };
        for item in list.items() {
            let Some((at, name)) = item.get("name").and_then(|at| Some((at, at.shared_text()?))) else {
                listed.is_partial = true;
                continue;
            };
            if !name.chars().all(is_name_character) {
                problems
                    .add(Problem::error(at, "a parameter's name has only letters, digits, `_`, `-` and `.`"));
            }
            if let Some(first) = listed.items.insert(Arc::clone(name), item.clone()) {
                let problem = Problem::error(at, format!("parameter `{name}` is listed twice"));
                problems.add(problem.label(&first, "first listed here"));
            }
        }
        listed
    }
}

/// A value for a parameter.
#[derive(Clone)]
pub(crate) struct Argument {
    pub name: Value,
    pub value: Value,
    pub given: Given,
}

/// Reads a list of arguments. Returns `None` if it is too broken to tell which parameters it sets.
pub(crate) fn arguments(list: Option<&Value>, problems: &mut Problems) -> Option<Vec<Argument>> {
    let listed = Listed::read(list, problems);
    let mut arguments = Vec::new();
    for item in listed.items.values() {
        for entry in
            item.entries().iter().filter(|entry| !matches!(&*entry.key, "name" | "value" | "description"))
        {
            problems
                .add(Problem::unsupported(&entry.key_span, "only a parameter's declaration constrains it"));
        }
        let value = item.get("value").cloned();
        let value =
            value.unwrap_or_else(|| problems.reject(item, Problem::error(item, "missing field `value`")));
        arguments.push(Argument { name: item.get("name")?.clone(), value, given: Given::Argument });
    }
    (!listed.is_partial).then_some(arguments)
}

/// The parameters that a template, component or Function declares.
pub(crate) struct Signature(IndexMap<Arc<str>, Parameter>);

impl Signature {
    /// Reads a list of declarations. Returns `None` if it is too broken to tell which parameters it
    /// declares.
    pub(crate) fn read(list: Option<&Value>, body: &Value, problems: &mut Problems) -> Option<Self> {
        let Listed { items, is_partial } = Listed::read(list, problems);
        let read = |(name, item): (Arc<str>, Value)| {
            (Arc::clone(&name), Parameter::read(name, item, body, problems))
        };
        let parameters = items.into_iter().map(read).collect();
        (!is_partial).then_some(Self(parameters))
    }

    pub(crate) fn into_forms(self) -> Vec<ParameterForm> {
        let text = |value: &Value| value.text().map_or_else(|| value.to_json().to_string(), str::to_owned);
        let form = |Parameter { name, item, kind, choices, default, .. }| ParameterForm {
            name: name.to_string(),
            kind: kind.map(Kind::name),
            description: item.string_at("description"),
            value: default.as_ref().map(text),
            choices: choices.iter().map(text).collect(),
            pattern: item.string_at("pattern"),
            minimum: item.get("minimum").and_then(number),
            maximum: item.get("maximum").and_then(number),
        };
        self.0.into_values().map(form).collect()
    }

    /// Returns a stand-in for each parameter that passes every check, so that a body can be checked
    /// on its own.
    pub(crate) fn stand_ins(&self) -> Values {
        let unknown = |parameter: &Parameter| parameter.mark(&parameter.item.to_invalid(), Given::Default);
        self.0.iter().map(|(name, parameter)| (Arc::clone(name), unknown(parameter))).collect()
    }

    /// Binds arguments to parameters, with later arguments overriding earlier ones. `user` is the
    /// reference to `body`, and a missing value is reported there.
    pub(crate) fn bind(
        &self,
        arguments: &[Argument],
        user: &Value,
        body: &Value,
        problems: &mut Problems,
    ) -> Values {
        let mut given = vec![None; self.0.len()];
        for argument in arguments {
            let name = argument.name.text().unwrap_or_default();
            if let Some(index) = self.0.get_index_of(name) {
                given[index] = Some(self.0[index].accept(&argument.value, argument.given, body, problems));
                continue;
            }
            let names = || self.0.keys().map(|name| &**name);
            let mut problem = Problem::error(&argument.name, format!("unknown parameter `{name}`"));
            if self.0.is_empty() {
                problem = problem.help("no parameters are declared");
            } else if problems.should_suggest() {
                problem = problem
                    .help(format!("the parameters are {}", listing(names(), "and")))
                    .suggest(name, names());
            }
            problems.add(problem);
            // Mark the probably intended parameter as given, so that it is not also reported as
            // missing.
            let meant = problems.should_suggest().then(|| crate::report::closest(name, names())).flatten();
            if let Some(index) = meant.and_then(|meant| self.0.get_index_of(meant)) {
                given[index].get_or_insert_with(|| argument.value.to_invalid());
            }
        }
        let bind = |((name, parameter), given): ((&Arc<str>, &Parameter), Option<Value>)| {
            let value = given.or_else(|| parameter.default.clone()).unwrap_or_else(|| {
                let problem = Problem::error(user, format!("parameter `{name}` needs a value"))
                    .label(&parameter.item, "declared without a default")
                    .help(format!("give it in `params`, as `{{name: {name}, value: …}}`, or with `-p`"));
                problems.reject(user, problem)
            });
            (Arc::clone(name), value)
        };
        self.0.iter().zip(given).map(bind).collect()
    }
}

/// The constraint that a value breaks. Each message follows the words "the parameter must".
#[derive(Debug, thiserror::Error)]
enum Violation {
    #[error("be {0}")]
    Type(&'static str),
    #[error("have a value")]
    Empty,
    #[error("be one of {}", .0.join(", "))]
    Choices(Vec<String>),
    #[error("match `{0}`")]
    Pattern(String),
    #[error("be at least {0}")]
    Minimum(f64),
    #[error("be at most {0}")]
    Maximum(f64),
}

struct Parameter {
    name: Arc<str>,
    item: Value,
    kind: Option<Kind>,
    choices: Vec<Value>,
    pattern: Option<Regex>,
    default: Option<Value>,
}

impl Parameter {
    fn read(name: Arc<str>, item: Value, body: &Value, problems: &mut Problems) -> Self {
        let kind = match item.get("type") {
            Some(kind) => kind.text().and_then(Kind::named),
            None => item.get("value").and_then(Kind::of),
        };
        let mut choice = |choice: &Value| match kind {
            Some(kind) => kind.convert(choice).or_else(|| {
                problems.add(Problem::mismatch(choice, kind.describe()));
                None
            }),
            None => Some(choice.clone()),
        };
        let choices = item.items_at("enum").iter().filter_map(&mut choice).collect();
        let pattern = item.get("pattern").and_then(|pattern| {
            let report = |error: regex::Error| {
                let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                problems.add(Problem::error(pattern, format!("invalid regular expression: {reason}")));
            };
            Regex::new(pattern.text()?).map_err(report).ok()
        });
        for bound in ["minimum", "maximum"].into_iter().filter_map(|key| item.get(key)) {
            if number(bound).is_none() && !bound.is_invalid() {
                problems.add(Problem::mismatch(bound, "a number"));
            } else if kind.is_some_and(|kind| !matches!(kind, Kind::Integer | Kind::Number)) {
                problems.add(Problem::error(bound, "only an integer or a number has bounds"));
            }
        }
        let mut parameter = Self { name, item, kind, choices, pattern, default: None };
        parameter.default =
            parameter.item.get("value").map(|value| parameter.accept(value, Given::Default, body, problems));
        parameter
    }

    fn mark(&self, value: &Value, given: Given) -> Value {
        let fill = Fill { name: Arc::clone(&self.name), given, span: value.span.clone() };
        Value { fills: Some(Arc::new(vec![fill])), ..value.clone() }
    }

    fn accept(&self, value: &Value, given: Given, body: &Value, problems: &mut Problems) -> Value {
        let checked = if value.is_invalid() { Ok(value.clone()) } else { self.check(value) };
        let checked = checked.unwrap_or_else(|rule| {
            let message = format!("parameter `{}` must {rule}, not {}", self.name, value.describe());
            let mut problem = Problem::error(value, message)
                .suggest(value.text().unwrap_or_default(), self.choices.iter().filter_map(Value::text));
            if let Some(site) = first_use(body, &self.name) {
                problem = problem.label(site, "used here");
            } else if given != Given::Default {
                problem = problem.label(&self.item, "declared here");
            }
            problems.reject(value, problem)
        });
        self.mark(&checked, given)
    }

    /// Returns the `enum` entry that a value matches. If the parameter has no `type`, text such as
    /// `2` gets the type of that entry.
    fn choice_spelled(&self, value: &Value) -> Option<Value> {
        let exact = self.choices.iter().find(|choice| choice.to_json() == value.to_json());
        let choice = exact.or_else(|| self.choices.iter().find(|choice| is_same(choice, value)))?;
        Some(value.to_data(choice.data.clone()))
    }

    /// Converts a value to the parameter's type, and checks its constraints.
    fn check(&self, value: &Value) -> Result<Value, Violation> {
        let value = match self.kind {
            Some(kind) => kind.convert(value).ok_or(Violation::Type(kind.describe()))?,
            None if value.is_null() => return Err(Violation::Empty),
            None => self.choice_spelled(value).unwrap_or_else(|| value.clone()),
        };
        if !self.choices.is_empty() && !self.choices.iter().any(|choice| is_same(choice, &value)) {
            let choices: Vec<_> = self.choices.iter().map(Value::describe).collect();
            return Err(Violation::Choices(choices));
        }
        if let Some(pattern) = &self.pattern
            && !value.text().is_some_and(|text| pattern.is_match(text))
        {
            return Err(Violation::Pattern(pattern.to_string()));
        }
        let amount = number(&value);
        let bound = |key| self.item.get(key).and_then(number);
        match (bound("minimum"), bound("maximum")) {
            (Some(least), _) if amount.is_none_or(|amount| amount < least) => Err(Violation::Minimum(least)),
            (_, Some(most)) if amount.is_none_or(|amount| amount > most) => Err(Violation::Maximum(most)),
            _ => Ok(value),
        }
    }
}

fn number(value: &Value) -> Option<f64> {
    Kind::Number.convert(value)?.literal()?.as_f64()
}

fn is_same(choice: &Value, value: &Value) -> bool {
    let is_float = |value: &Value| Kind::of(value) == Some(Kind::Number);
    choice.to_json() == value.to_json()
        || (choice.text().is_some() && choice.text() == value.text())
        || ((is_float(choice) || is_float(value)) && number(choice) == number(value))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
}

impl Kind {
    fn named(name: &str) -> Option<Self> {
        let all = [Self::String, Self::Integer, Self::Number, Self::Boolean, Self::Array, Self::Object];
        all.into_iter().find(|kind| kind.name() == name)
    }

    fn name(self) -> &'static str {
        self.describe().rsplit(' ').next().unwrap_or_default()
    }

    fn of(value: &Value) -> Option<Self> {
        match &value.data {
            Data::Text(_) => Some(Self::String),
            Data::Literal(literal) if literal.json.is_boolean() => Some(Self::Boolean),
            Data::Literal(literal) if literal.json.is_f64() => Some(Self::Number),
            Data::Literal(_) => Some(Self::Integer),
            Data::List(_) => Some(Self::Array),
            Data::Map(_) => Some(Self::Object),
            Data::Null | Data::Invalid => None,
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Number => "a number",
            Self::Boolean => "a boolean",
            Self::Array => "an array",
            Self::Object => "an object",
        }
    }

    /// Converts a value to this type. Text can be parsed as any type, and any scalar can become
    /// text.
    fn convert(self, value: &Value) -> Option<Value> {
        match (self, Self::of(value)?) {
            (wanted, found) if wanted == found => Some(value.clone()),
            (Self::Number, Self::Integer) => Some(value.clone()),
            (Self::String, _) => Some(value.to_text(value.text()?)),
            (Self::Boolean, Self::String) => Some(value.to_value(flag(value)?)),
            (Self::Integer, Self::String | Self::Number) => {
                Some(value.to_value(without_point(value.text()?).parse::<i64>().ok()?))
            }
            (Self::Number, Self::String) => {
                value.text()?.parse::<i64>().ok().map(|whole| value.to_value(whole)).or_else(|| {
                    let spelling = Arc::clone(value.shared_text()?);
                    let json = Json::Number(serde_json::Number::from_f64(spelling.parse().ok()?)?);
                    Some(value.to_data(Data::Literal(Arc::new(Literal { json, spelling }))))
                })
            }
            (Self::Array | Self::Object, Self::String) => {
                yaml::parse_within(value).filter(|parsed| Self::of(parsed) == Some(self))
            }
            _ => None,
        }
    }
}

/// One parameter of a template. Its values are given as the text that a user would type.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParameterForm {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Option<&'static str>,
    pub description: Option<String>,
    /// The default value. Without one, the parameter is required.
    pub value: Option<String>,
    pub choices: Vec<String>,
    pub pattern: Option<String>,
    pub minimum: Option<f64>,
    pub maximum: Option<f64>,
}
