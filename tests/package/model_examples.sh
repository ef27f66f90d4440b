#!/usr/bin/env bash
# Builds and runs the examples of whole models as they are installed.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"

"$CONVC_PYTHON" "$checkout/tests/package/stand_ins.py" models
for example in upscaler classifier vocoder; do
  build_project "$prefix/share/doc/convc/examples/$example" "$example" --no-warn-unused-cli \
    -DMODELS="$PWD/models" -DWITH_OPENCL=ON
done

# A flat blue picture, 24 pixels wide and 16 high.
{
  printf 'P6 24 16 255\n'
  for _ in {1..384}; do printf '\x20\x40\xc0'; done
} >blue.ppm
expect_equal "$(upscaler/enlarge blue.ppm large.png)" "blue.ppm (24x16) -> large.png (72x48)"
expect_equal "$(classifier/classify models/labels.txt large.png | sed -n 1p)" "100.0%  blue"
if upscaler/enlarge "$checkout/LICENSE" out.png 2>error; then fail "text was read"; fi
grep LICENSE error
[[ ! -e out.png ]] || fail "a failure left an output"
"$build/bin/upscaler_check" upscaler/enlarge
"$build/bin/upscaler_check" upscaler/enlarge_opencl

expect_equal "$(vocoder/speak models/latents.f32 speech.wav)" "speech.wav: 1.00 seconds"
last_sample=$(tail --bytes 2 speech.wav | od --address-radix n --format d2)
((last_sample > 16380 && last_sample < 16388)) || fail "the last sample is $last_sample"
