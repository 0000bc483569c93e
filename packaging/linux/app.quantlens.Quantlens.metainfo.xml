<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>app.quantlens.Quantlens</id>
  <name>Quantlens</name>
  <summary>Inspect, quantize and compare checkpoints for ComfyUI</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>GPL-3.0-or-later</project_license>
  <description>
    <p>
      Quantlens lists the layers of a safetensors or GGUF checkpoint, previews what quantizing them would cost, and converts
      them to int8 ConvRot, FP8, NVFP4 and related formats in little memory.
    </p>
    <p>It shows how two checkpoints differ, down to single weights, and says why a file fails in ComfyUI.</p>
  </description>
  <launchable type="desktop-id">quantlens.desktop</launchable>
  <provides>
    <binary>quantlens</binary>
    <binary>quantlens-cli</binary>
    <mediatype>application/x-safetensors</mediatype>
    <mediatype>application/x-gguf</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases>
    <release version="1.1.0" date="2027-01-01"/>
    <release version="1.0.0" date="2026-12-25"/>
  </releases>
</component>
