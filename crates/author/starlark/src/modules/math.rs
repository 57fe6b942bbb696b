//! The `math.star` module.

use std::f64::consts;
use std::fmt;

use allocative::Allocative;
use anyhow::{Context, anyhow};
use funi_yaml::Node;
use starlark::environment::GlobalsBuilder;
use starlark::eval::{Arguments, Evaluator};
use starlark::values::float::UnpackFloat;
use starlark::values::{
    Heap, NoSerialize, ProvidesStaticType, StarlarkPagablePanic, StarlarkValue, UnpackValue, Value,
    starlark_value,
};
use starlark::{starlark_module, starlark_simple_value};

#[derive(Clone, Copy, Debug)]
enum Formula {
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
}

use Formula::{Binary, Unary};

const FORMULAS: [(&str, Formula); 25] = [
    ("acos", Unary(f64::acos)),
    ("acosh", Unary(f64::acosh)),
    ("asin", Unary(f64::asin)),
    ("asinh", Unary(f64::asinh)),
    ("atan", Unary(f64::atan)),
    ("atan2", Binary(f64::atan2)),
    ("atanh", Unary(f64::atanh)),
    ("copysign", Binary(f64::copysign)),
    ("cos", Unary(f64::cos)),
    ("cosh", Unary(f64::cosh)),
    ("degrees", Unary(f64::to_degrees)),
    ("exp", Unary(f64::exp)),
    ("fabs", Unary(f64::abs)),
    ("gamma", Unary(libm::tgamma)),
    ("hypot", Binary(f64::hypot)),
    ("mod", Binary(libm::fmod)),
    ("pow", Binary(f64::powf)),
    ("radians", Unary(f64::to_radians)),
    ("remainder", Binary(libm::remainder)),
    ("round", Unary(f64::round)),
    ("sin", Unary(f64::sin)),
    ("sinh", Unary(f64::sinh)),
    ("sqrt", Unary(f64::sqrt)),
    ("tan", Unary(f64::tan)),
    ("tanh", Unary(f64::tanh)),
];

pub(super) fn members(builder: &mut GlobalsBuilder) {
    for (name, formula) in FORMULAS {
        builder.set(name, Function { name, formula });
    }
    builder.set("e", consts::E);
    builder.set("pi", consts::PI);
    special(builder);
}

fn number(value: Value<'_>) -> starlark::Result<f64> {
    let number = UnpackFloat::unpack_value(value)?;
    Ok(number.with_context(|| format!("got {}, want float or int", value.get_type()))?.0)
}

fn whole<'v>(value: Value<'v>, round: fn(f64) -> f64, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
    match round(number(value)?) {
        _ if value.get_type() == "int" => Ok(value),
        rounded if rounded.is_finite() => Ok(crate::from_node(heap, &Node::plain(&format!("{rounded:.0}")))),
        other => Err(anyhow!("cannot convert {other} to an integer").into()),
    }
}

#[starlark_module]
fn special(builder: &mut GlobalsBuilder) {
    fn ceil<'v>(x: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        whole(x, f64::ceil, heap)
    }

    fn floor<'v>(x: Value<'v>, heap: Heap<'v>) -> starlark::Result<Value<'v>> {
        whole(x, f64::floor, heap)
    }

    fn log(x: UnpackFloat, base: Option<UnpackFloat>) -> anyhow::Result<f64> {
        let divisor = base.map_or(1.0, |base| base.0.ln());
        anyhow::ensure!(divisor != 0.0, "division by zero");
        Ok(x.0.ln() / divisor)
    }
}

#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagablePanic, Allocative)]
#[allocative(skip)]
struct Function {
    name: &'static str,
    formula: Formula,
}
starlark_simple_value!(Function);

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<built-in function {}>", self.name)
    }
}

#[starlark_value(type = "builtin_function_or_method")]
impl<'v> StarlarkValue<'v> for Function {
    fn invoke(
        &self,
        _: Value<'v>,
        arguments: &Arguments<'v, '_>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<Value<'v>> {
        let heap = eval.heap();
        arguments.no_named_args()?;
        Ok(heap.alloc(match self.formula {
            Unary(formula) => formula(number(arguments.positional1(heap)?)?),
            Binary(formula) => {
                let [x, y] = arguments.positional(heap)?;
                formula(number(x)?, number(y)?)
            }
        }))
    }
}
